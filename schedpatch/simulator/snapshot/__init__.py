"""A cluster's objects, read from kubectl's output or from the API server."""
