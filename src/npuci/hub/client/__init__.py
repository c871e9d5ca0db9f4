"""Sends steps to the hub, and asks it about the pools."""
