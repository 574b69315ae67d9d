"""Conversion. Every document is lifted into v1 form, and the merged result lowered into the target's."""
