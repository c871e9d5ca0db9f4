"""Reads a checkout for a run, in this process or in a sandbox: its plan, and the files of each step."""
