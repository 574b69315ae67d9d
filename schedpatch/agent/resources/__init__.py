"""SchedulerPatches: from the list in the cluster, to a change on this node, to each one's status."""
