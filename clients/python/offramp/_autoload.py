"""What `import torch` runs, through the package's entry point."""

import importlib
import warnings


def autoload() -> None:
    """Only warns on failure, because an exception would stop every program that imports torch."""
    try:
        if importlib.import_module("torch.distributed").is_available():
            # If offramp.torch is itself importing torch, this returns at once.
            importlib.import_module("offramp.torch")
    except Exception as cause:
        warnings.warn(f'the torch.distributed backend "offramp" is not registered: {cause!r}', stacklevel=1)
