"""What `import torch` runs, through the package's entry point."""

import importlib
import warnings


def autoload() -> None:
    """An error here would stop every program that imports torch, whether or not it uses Offramp."""
    try:
        if importlib.import_module("torch.distributed").is_available():
            # This returns at once if it is that very import that is importing torch.
            importlib.import_module("offramp.torch")
    except Exception as cause:
        warnings.warn(f'the torch.distributed backend "offramp" is not registered: {cause!r}', stacklevel=1)
