"""Throw-away Kubernetes nodes and real binaries for tests and benchmarks. See README.md."""
