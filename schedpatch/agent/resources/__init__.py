"""The SchedulerPatch controller: list the resources, apply them on this node, and write their status."""
