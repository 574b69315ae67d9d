"""The agent: it watches a node, and reconciles it with the patches that it is given."""
