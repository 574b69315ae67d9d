"""Patches, merging, conversion and validation. Pure: text in, text and findings out."""
