"""Looks for faults with generated cases. This is the part that registered ops and torch ops share."""
