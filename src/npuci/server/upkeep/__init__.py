"""Looks after a server's folder: writes its first settings, checks them, backs it up and keeps it within limits."""
