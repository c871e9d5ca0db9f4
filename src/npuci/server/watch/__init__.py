"""Notices what calls for a run: pushes, pull requests, comments, the clock, and runs started by hand."""
