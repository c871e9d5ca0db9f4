"""Finds Ascend cards, leases them, and tells their faults from an op's."""
