"""Keeps torch.compile out of the backend, as it is out of one written in C++."""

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
            # The first is for a call from C++, such as DDP's; the second for a call from code that is being traced.
            eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
            vars(function)["_torchdynamo_disable"] = True
    return cls
