"""The machine: files under a root, processes, commands, time and sockets."""

from schedpatch.host.clock import ChangeFailed, Clock, Interrupted
from schedpatch.host.processes import Instance
from schedpatch.host.root import Host

__all__ = ["ChangeFailed", "Clock", "Host", "Instance", "Interrupted"]
