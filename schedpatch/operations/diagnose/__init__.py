"""The commands that inspect a node or a cluster: `detect`, `status` and `doctor`."""
