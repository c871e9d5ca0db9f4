"""The entry point that `import torch` calls. It has a module of its own, since torch_npu may be what imports torch."""


def load() -> None:
    """Does nothing more: to reach it, torch has imported the package, and that registers the device."""
