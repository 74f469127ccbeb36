"""Stops torch.compile from tracing into the backend, which it cannot do for a C++ backend either."""

import types
from typing import TypeVar

from torch._C._dynamo import eval_frame

Class = TypeVar("Class", bound=type)


def untraced(cls: Class) -> Class:
    """Does for each method what torch.compiler.disable would, without the second or two of importing the compiler."""
    skip = eval_frame._FrameAction.SKIP
    for member in vars(cls).values():
        function = member.fget if isinstance(member, property) else member
        if isinstance(function, types.FunctionType):
            # The first line covers calls from C++, such as DDP's. The second covers calls from traced code.
            eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
            vars(function)["_torchdynamo_disable"] = True
    return cls
