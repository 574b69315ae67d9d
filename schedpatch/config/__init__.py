"""Parse, merge, convert and validate scheduler configs. Nothing here touches the node or the cluster."""
