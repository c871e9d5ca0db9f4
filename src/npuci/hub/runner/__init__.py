"""Takes steps from the hub, and runs them on this host's cards."""
