"""Isolating a config, so that a scheduler run with it uses no real cluster, lease or scheduler port."""

import json
import socket
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from schedpatch.config import documents
from schedpatch.config.documents import parse_duration
from schedpatch.config.profiles import Profiles, profiles_of
from schedpatch.config.tables import schema
from schedpatch.host.sandbox import Sandbox
from schedpatch.model import CONFIG_FILE, POLICY_FILE, KubeVersion, Rendering, Source
from schedpatch.simulator.cluster import OWN_EXTENDER

ConfigEdit = Callable[[dict[str, Any]], None]
LAST_WITH_PLAIN_PORT = 22
LAST_WITH_PORT_FLAG = 23
_UNTHROTTLED = {"qps": 5000, "burst": 5000}
_JSON = dict.fromkeys(("contentType", "acceptContentTypes"), "application/json")
# The node's flags that affect whether a config is valid, or where pods go.
_RELEVANT_FLAGS = ("feature-gates", "emulated-version", "leader-elect")
# These would make the scheduler listen, or reach the real cluster.
_DROPPED_FLAGS = ("config", "secure-port", "port", "address", "bind-address", "master")


@dataclass(frozen=True)
class SchedulerSetup:
    """A scheduler binary, and what to run it with."""

    binary: str
    version: KubeVersion
    rendering: Rendering
    flags: Mapping[str, str] = field(default_factory=dict)
    """The scheduler's flags before the rendering's are applied."""
    extenders: Sequence[dict[str, Any]] = ()
    """Extenders in v1 form that replace the rendering's. They must not name any file."""
    environment: Mapping[str, str] = field(default_factory=dict)
    roots: bytes | None = None
    """The CA certificates that it trusts by default, or None for this machine's."""
    edits: tuple[ConfigEdit, ...] = ()
    """Changes to the config, for this run alone."""
    logging_flags: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def without_extenders(
        cls, binary: str, version: KubeVersion, rendering: Rendering, flags: Mapping[str, str]
    ) -> "SchedulerSetup":
        """Return a setup for real pods. Its extenders are never called, but keep `ignoredByScheduler`."""
        stubs = [
            {"urlPrefix": f"http://extender-{index}.invalid", "managedResources": each["managedResources"]}
            for index, each in enumerate(rendering.extenders)
            if each.get("managedResources")
        ]
        return cls(binary, version, rendering, flags, stubs)

    @cached_property
    def profiles(self) -> Profiles:
        return profiles_of(self.rendering, self.version.minor)

    def edited(self, edit: ConfigEdit) -> "SchedulerSetup":
        return replace(self, edits=(*self.edits, edit))


def arguments(
    setup: SchedulerSetup, sandbox: Sandbox, server: str, *, keep_election: bool = False
) -> list[str]:
    """Return the scheduler's arguments, and put the files that they name into `sandbox`."""
    flags = {
        name: value
        for name, value in {**setup.flags, **setup.rendering.needs.flags}.items()
        if (name in setup.rendering.needs.flags or name.startswith(_RELEVANT_FLAGS))
        and name not in _DROPPED_FLAGS
        if keep_election or not name.startswith("leader-elect")
        # A path would be one inside the pod.
        if value is not None and not value.startswith("/") and not name.endswith(("-file", "-dir"))
    }
    flags |= setup.logging_flags
    flags |= {"config": _isolated_config(setup, sandbox, server, keep_election), "secure-port": "0"}
    flags |= {"port": "0"} if setup.version.minor <= LAST_WITH_PORT_FLAG else {}
    return [f"--{name}={value}" for name, value in flags.items()]


def _isolated_config(setup: SchedulerSetup, sandbox: Sandbox, server: str, keep_election: bool) -> str:
    def store(data: object) -> str:
        return sandbox.file(json.dumps(data).encode())

    files = {name: documents.load(Source(name, text)) for name, text in setup.rendering.files.items()}
    config = files[CONFIG_FILE]
    for edit in setup.edits:
        edit(config)
    document = files.get(POLICY_FILE, config)
    is_old = config["apiVersion"].rpartition("/")[2] in schema.OLD_EXTENDER_APIS
    document.pop("extenders", None)
    for each in setup.extenders:
        each = each | {"urlPrefix": server + OWN_EXTENDER} if each["urlPrefix"] == OWN_EXTENDER else each
        document.setdefault("extenders", []).append(_in_nanoseconds(each) if is_old else each)
    if POLICY_FILE in files:
        config["algorithmSource"]["policy"]["file"]["path"] = store(document)
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "simulator", "cluster": {"server": server}}],
        "contexts": [{"name": "simulator", "context": {"cluster": "simulator"}}],
        "current-context": "simulator",
    }
    config["clientConnection"] = {"kubeconfig": store(kubeconfig), **_JSON, **_UNTHROTTLED}
    if not keep_election:
        config["leaderElection"] = {"leaderElect": False}
    if setup.version.minor <= LAST_WITH_PLAIN_PORT:  # A config cannot turn that port off.
        with socket.create_server(("127.0.0.1", 0)) as free:
            config["healthzBindAddress"] = config["metricsBindAddress"] = f"127.0.0.1:{free.getsockname()[1]}"
    return store(config)


def _in_nanoseconds(extender: dict[str, Any]) -> dict[str, Any]:
    return extender | {"httpTimeout": parse_duration(extender.get("httpTimeout", "0"))}
