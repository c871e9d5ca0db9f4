"""Keeps the cache folder: content by its digest, the records of steps that passed, and each run's scratch space."""
