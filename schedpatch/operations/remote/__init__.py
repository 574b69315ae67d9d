"""Commands that need no node: they read what the agents publish, through the API server."""
