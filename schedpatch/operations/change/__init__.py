"""Planning a change, carrying it out, and undoing it. Start at `pipeline`."""
