"""A real scheduler binary, run against a cluster that exists only in memory."""
