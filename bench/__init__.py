"""Measurements on lab nodes. `python -m bench` runs them all."""
