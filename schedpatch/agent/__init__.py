"""The agent: it watches a node, and keeps it as asked."""
