"""Runs a job's tests, gathers what they proved, and judges it."""
