"""The test kit's helpers."""
