"""The server code that k3s and RKE2 have in common: data directory, scheduler flags, logging."""

import json
import os
import re
import socket
import sys
import time
from pathlib import Path

import node_files
from rancher_options import Options


def server_arguments(distro: str, version: str) -> list[str]:
    """The arguments after `server`. Answers `--version`, and refuses anything else."""
    match sys.argv[1:]:
        case ["--version" | "-v"]:
            print(f"{distro} version {version} (0123abcd)\ngo version go1.24.9")
            sys.exit()
        case ["server", *arguments]:
            return arguments
    sys.exit(f"this stand-in for {distro} knows only `server` and `--version`")


def version_numbers(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version)[:3])


def datastore(options: Options) -> str:
    """`etcd` for the embedded one, `sqlite`, or `external`."""
    endpoint = options.last("datastore-endpoint")
    joins = options.last("server") and options.last("token")
    if options.enabled("disable-etcd"):
        return "external" if options.last("server") else "sqlite"
    if (options.data_dir / "server/db/etcd/member/wal").is_dir():
        return "etcd"
    if endpoint:
        return "sqlite" if endpoint.startswith("sqlite://") else "external"
    return "etcd" if options.distro == "rke2" or options.enabled("cluster-init") or joins else "sqlite"


def loopback(options: Options) -> str:
    ranges = options.all("service-cidr") or options.all("node-ip") or ["10.43.0.0/16"]
    return "::1" if ":" in ranges[0].split(",")[0] else "127.0.0.1"


def populate_data_dir(options: Options, api_port: int) -> None:
    tls, cred = options.data_dir / "server/tls", options.data_dir / "server/cred"
    ca_file = tls / "server-ca.crt"
    node_files.replace_if_changed(ca_file, node_files.CA.with_suffix(".crt").read_text(), 0o644)
    node_files.issue_serving_certificate(tls / "kube-scheduler/kube-scheduler")
    for user, subject in (("scheduler", node_files.SCHEDULER_SUBJECT), ("admin", node_files.ADMIN_SUBJECT)):
        node_files.issue_certificate(tls / f"client-{user}", subject)
        text = node_files.kubeconfig(f"https://127.0.0.1:{api_port}", ca_file, tls / f"client-{user}", False)
        node_files.replace_if_changed(cred / f"{user}.kubeconfig", text, 0o600)
    text = node_files.kubeconfig("https://127.0.0.1:6443", ca_file, tls / "client-admin", True)
    path = options.last("write-kubeconfig", f"/etc/rancher/{options.distro}/{options.distro}.yaml")
    node_files.replace_if_changed(Path(path), text, 0o600)
    # The member's name is written before the datastore is chosen, so every server has one.
    db = options.data_dir / "server/db"
    node_files.replace_if_changed(db / "etcd/name", f"{socket.gethostname()}-7be04c21", 0o600)
    data = {"etcd": "etcd/member/wal/0000000000000000-0000000000000000.wal", "sqlite": "state.db"}
    if file := data.get(datastore(options)):
        node_files.replace_if_changed(db / file, "", 0o600)


def scheduler_flags(options: Options, version: str) -> list[str]:
    flags = {name: [value] for name, value in default_flags(options, version).items()}
    replaced = set()
    for item in options.all("kube-scheduler-arg"):
        key, equals, value = item.removeprefix("--").partition("=")
        name, value = key.rstrip("+-"), value if equals else "true"
        if key == name and name not in replaced:
            flags[name] = []  # an item replaces the default, but not an earlier item
        replaced.add(name)
        values = flags.setdefault(name, [])
        values.insert(0 if key.endswith("-") else len(values), value)
    return [f"--{name}={value}" for name in sorted(flags) for value in flags[name]]


def default_flags(options: Options, version: str) -> dict[str, str]:
    server = options.data_dir / "server"
    names = ("kubeconfig", "authentication-kubeconfig", "authorization-kubeconfig")
    flags = dict.fromkeys(names, f"{server}/cred/scheduler.kubeconfig")
    flags |= {"bind-address": loopback(options), "profiling": "false", "secure-port": "10259"}
    if version_numbers(version) >= (1, 33, 1):
        flags["tls-cert-file"] = f"{server}/tls/kube-scheduler/kube-scheduler.crt"
        flags["tls-private-key-file"] = f"{server}/tls/kube-scheduler/kube-scheduler.key"
    flags |= {name: value for name in ("v", "vmodule") if (value := options.last(name))}
    if datastore(options) == "sqlite":
        flags["leader-elect"] = "false"
    return flags


def notify_ready() -> None:
    if address := os.environ.pop("NOTIFY_SOCKET", None):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1", re.sub("^@", "\0", address))


def log(message: str, level: str = "info") -> None:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    print(f'time="{now}" level={level} msg={json.dumps(message)}', file=sys.stderr, flush=True)
