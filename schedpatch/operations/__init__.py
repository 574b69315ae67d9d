"""The road that every change takes, and the commands that only look."""
