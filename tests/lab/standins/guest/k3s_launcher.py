"""/usr/local/bin/k3s: unpack the server under the data directory and become it.

As on real k3s, /proc/PID/exe is then <data dir>/data/<checksum>/bin/k3s-server, a file that holds the
running version as text, and /proc/PID/cmdline shows none of the flags.
"""

import hashlib
import os
import sys
from pathlib import Path

import rancher_server
from rancher_options import Options


def unpack_server(data_dir: Path, version: str) -> Path:
    release = data_dir / "data" / hashlib.sha256(version.encode()).hexdigest()
    server = release / "bin/k3s-server"
    if not server.exists():
        server.parent.mkdir(parents=True, exist_ok=True)
        partial = server.with_suffix(".partial")
        partial.write_bytes(Path(sys.executable).read_bytes() + f"\0{version}\0".encode())
        partial.chmod(0o755)
        partial.rename(server)
    current = data_dir / "data/current"
    current.unlink(missing_ok=True)
    current.symlink_to(release)
    return server


def main(version: str, scheduler: str) -> None:
    arguments = rancher_server.server_arguments("k3s", version)
    server = unpack_server(Options("k3s", arguments).data_dir, version)
    # That file is a copy of Python. Given no arguments it runs its standard input.
    program = f"import k3s_server; k3s_server.main({version!r}, {scheduler!r}, {arguments!r})"
    reader, writer = os.pipe()
    os.write(writer, program.encode())
    os.dup2(reader, 0)
    environment = {**os.environ, "PYTHONHOME": sys.prefix, "PYTHONPATH": str(Path(__file__).parent)}
    os.execve(server, [f"{sys.argv[0]} server"], environment)
