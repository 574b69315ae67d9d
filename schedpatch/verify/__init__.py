"""Checks before a change, and proof after it."""
