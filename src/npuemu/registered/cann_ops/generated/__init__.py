"""Generates cases for a registered op, from its csv cases and its definition."""
