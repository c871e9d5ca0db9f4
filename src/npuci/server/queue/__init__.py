"""Decides which runs to make, stores them, carries them out, and tells the forge."""
