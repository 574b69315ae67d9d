"""A scheduler that an init system runs: reading and editing its unit, and restarting it."""
