"""Runs the hub's own processes and keeps its folder: Temporal, nginx, certificates and the blob store."""
