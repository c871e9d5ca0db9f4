"""Looks after one host: its cards, its images and its runner."""
