"""Merging the node's flags, its base and the patches into one config."""
