"""The machine: files under a root, processes, commands, time and sockets."""
