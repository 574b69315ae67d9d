"""The machine: files under a root, processes, commands, time and sockets."""

from schedpatch.host.deadline import ChangeFailed, Deadline, Interrupted
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host

__all__ = ["ChangeFailed", "Deadline", "Host", "Instance", "Interrupted"]
