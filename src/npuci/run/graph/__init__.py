"""Turns each job into a graph of steps, and decides where they run."""
