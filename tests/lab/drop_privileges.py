"""Join a cgroup, become root of a new user namespace, and run a command.

    drop_privileges.py CGROUP COMMAND...

Only a process outside the namespace can map its uids, so this one reports on standard output that
it has unshared, then waits on standard input for the mapping.
"""

import ctypes
import os
import sys
from pathlib import Path

CLONE_NEWUSER = 0x10000000


def main(cgroup: str, *command: str) -> None:
    Path(cgroup, "cgroup.procs").write_text("0")
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWUSER):
        sys.exit(f"this kernel refuses user namespaces: {os.strerror(ctypes.get_errno())}")
    os.write(1, b".")
    if not os.read(0, 1):
        sys.exit("no uid mapping arrived")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    os.setgroups([])
    os.setgid(0)
    os.setuid(0)
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])
