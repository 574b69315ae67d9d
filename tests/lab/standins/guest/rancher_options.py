"""How k3s and RKE2 read their own options: config.yaml, its drop-ins, then the command line."""

import os
from pathlib import Path

import yaml

ALIASES = {"c": "config", "d": "data-dir", "o": "write-kubeconfig", "s": "server", "t": "token"}
BOOLEANS = (
    *("cluster-init", "cluster-reset", "debug", "docker", "embedded-registry", "enable-pprof", "rootless"),
    *(
        "etcd-disable-snapshots",
        "etcd-expose-metrics",
        "etcd-snapshot-compress",
        "etcd-s3",
        "etcd-s3-insecure",
    ),
    *("etcd-s3-skip-ssl-verify", "flannel-external-ip", "flannel-ipv6-masq", "prefer-bundled-bin", "selinux"),
    *("protect-kernel-defaults", "secrets-encryption", "with-node-id"),
)
"""With every option that starts with `disable-`."""
VARIABLES = {
    "cluster-init": "CLUSTER_INIT",
    "config-file": "CONFIG_FILE",
    "data-dir": "DATA_DIR",
    "datastore-endpoint": "DATASTORE_ENDPOINT",
    "server": "URL",
    "token": "TOKEN",
    "write-kubeconfig": "KUBECONFIG_OUTPUT",
}


class Options:
    def __init__(self, distro: str, arguments: list[str]) -> None:
        self.distro = distro
        command_line = parse_command_line(arguments)
        named = (value for name, value in command_line if name == "config")
        main_file = self.environment("config-file") or next(named, f"/etc/rancher/{distro}/config.yaml")
        # The two add up: the command line does not wipe a list from the files.
        self.pairs = [*read_files(Path(main_file)), *command_line]

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def last(self, name: str, default: str = "") -> str:
        return [self.environment(name) or default, *self.all(name)][-1]

    def enabled(self, name: str) -> bool:
        return self.last(name) == "true"

    def environment(self, name: str) -> str | None:
        return os.environ.get(f"{self.distro.upper()}_{VARIABLES[name]}") if name in VARIABLES else None

    @property
    def data_dir(self) -> Path:
        return Path(self.last("data-dir", f"/var/lib/rancher/{self.distro}"))


def parse_command_line(arguments: list[str]) -> list[tuple[str, str]]:
    """As Go's flag package does: it stops, in silence, at the first word that is no flag."""
    pairs, remaining = [], list(arguments)
    while remaining and remaining[0].startswith("-") and remaining[0] != "--":
        name, equals, value = remaining.pop(0).lstrip("-").partition("=")
        if not equals:
            value = "true" if name in BOOLEANS or name.startswith("disable-") else remaining.pop(0)
        pairs.append((ALIASES.get(name, name), value))
    return pairs


def read_files(main_file: Path) -> list[tuple[str, str]]:
    folder = Path(f"{main_file}.d")
    entries = sorted(folder.iterdir(), key=bytes) if folder.is_dir() else []
    drop_ins = [entry for entry in entries if entry.name.lower().endswith((".yaml", ".yml"))]
    merged: dict[str, list] = {}
    for file in filter(Path.is_file, [main_file, *drop_ins]):
        for key, value in read_mapping(file).items():
            name = str(key).removesuffix("+")
            earlier = [each for each in merged.get(name, []) if each is not None] if name != str(key) else []
            merged[name] = earlier + (value if isinstance(value, list) else [value])
    return [(name, as_text(item)) for name, items in merged.items() for item in items]


def read_mapping(file: Path) -> dict:
    try:
        return dict(yaml.safe_load(file.read_bytes()) or {})
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise SystemExit(f"Error: {file}: {error}") from None


def as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)
