"""Runs a step's command: on the host, on the host with the emulator, or in a container."""
