"""Configure kube-scheduler on a control-plane node, with proof and rollback."""

__version__ = "0.1.0"
