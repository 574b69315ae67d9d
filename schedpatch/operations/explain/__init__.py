"""`explain`: why one pod is Pending, or why it goes where it does."""
