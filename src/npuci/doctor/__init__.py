"""Checks whether this host can do what the repo's pipeline asks of it."""
