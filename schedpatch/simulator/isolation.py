"""A copy of a config that reaches no real cluster, holds no lease and takes none of the scheduler's ports."""

import json
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from schedpatch.config import documents
from schedpatch.config.documents import parse_duration
from schedpatch.config.tables import schema
from schedpatch.host.sandbox import Sandbox
from schedpatch.model import CONFIG_FILE, POLICY_FILE, KubeVersion, Rendering, Source

LAST_WITH_PLAIN_PORT = 22
LAST_WITH_PORT_FLAG = 23
_UNTHROTTLED = {"qps": 5000, "burst": 5000}
_JSON = dict.fromkeys(("contentType", "acceptContentTypes"), "application/json")
# Of the node's own flags, those that bear on whether a config is valid or on where pods go.
_BEARING = ("feature-gates", "emulated-version", "leader-elect")
# These would have the trial listen, or reach the cluster.
_NEVER = ("config", "secure-port", "port", "address", "bind-address", "master")


@dataclass(frozen=True)
class SchedulerSetup:
    """A scheduler binary, and what to run it with."""

    binary: str
    version: KubeVersion
    rendering: Rendering
    flags: Mapping[str, str] = field(default_factory=dict)
    """The scheduler's flags before the rendering's are applied."""
    extenders: Sequence[dict[str, Any]] = ()
    """In place of the rendering's, spelt as in v1. They name no files."""
    environment: Mapping[str, str] = field(default_factory=dict)
    roots: bytes | None = None
    """The certificates that it trusts by default, if not this machine's."""


def arguments(
    setup: SchedulerSetup, sandbox: Sandbox, server: str, *, keep_election: bool = False
) -> list[str]:
    """The command line, whose files are put into `sandbox`."""
    flags = {
        name: value
        for name, value in {**setup.flags, **setup.rendering.needs.flags}.items()
        if (name in setup.rendering.needs.flags or name.startswith(_BEARING)) and name not in _NEVER
        if keep_election or not name.startswith("leader-elect")
        # A path would be one inside the pod.
        if value is not None and not value.startswith("/") and not name.endswith(("-file", "-dir"))
    }
    flags |= {"config": _config(setup, sandbox, server, keep_election), "secure-port": "0"}
    flags |= {"port": "0"} if setup.version.minor <= LAST_WITH_PORT_FLAG else {}
    return [f"--{name}={value}" for name, value in flags.items()]


def _config(setup: SchedulerSetup, sandbox: Sandbox, server: str, keep_election: bool) -> str:
    def stored(data: object) -> str:
        return sandbox.file(json.dumps(data).encode())

    files = {name: documents.load(Source(name, text)) for name, text in setup.rendering.files.items()}
    config = files[CONFIG_FILE]
    holder = files.get(POLICY_FILE, config)
    if holder.pop("extenders", None):
        is_old = config["apiVersion"].rpartition("/")[2] in schema.OLD_EXTENDER_APIS
        holder["extenders"] = [_in_nanoseconds(each) if is_old else each for each in setup.extenders]
    if POLICY_FILE in files:
        config["algorithmSource"]["policy"]["file"]["path"] = stored(holder)
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "trial", "cluster": {"server": server}}],
        "contexts": [{"name": "trial", "context": {"cluster": "trial"}}],
        "current-context": "trial",
    }
    config["clientConnection"] = {"kubeconfig": stored(kubeconfig), **_JSON, **_UNTHROTTLED}
    if not keep_election:
        config["leaderElection"] = {"leaderElect": False}
    if setup.version.minor <= LAST_WITH_PLAIN_PORT:  # A config cannot turn that port off.
        with socket.create_server(("127.0.0.1", 0)) as free:
            config["healthzBindAddress"] = config["metricsBindAddress"] = f"127.0.0.1:{free.getsockname()[1]}"
    return stored(config)


def _in_nanoseconds(extender: dict[str, Any]) -> dict[str, Any]:
    return extender | {"httpTimeout": parse_duration(extender.get("httpTimeout", "0"))}
