"""The pipeline that every change goes through, and the commands that only look."""
