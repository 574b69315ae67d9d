"""Harm that a config would do to real workloads, though the scheduler runs and places pods."""
