"""A live node with nothing real on it but its files. Start with `node.py`."""
