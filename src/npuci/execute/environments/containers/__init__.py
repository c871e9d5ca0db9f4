"""Runs steps in Docker containers."""
