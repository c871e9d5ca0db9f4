"""CI for Ascend NPU operator repos."""

__version__ = "0.2.0"
