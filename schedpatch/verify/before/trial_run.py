"""Letting the node's own scheduler binary judge a config before anything is changed."""

import json
import socket
import tempfile
from pathlib import Path

from schedpatch.config import documents
from schedpatch.config.tables import schema
from schedpatch.host import commands
from schedpatch.model import CONFIG_FILE, POLICY_FILE, Finding, Source
from schedpatch.verify.before.proposal import Proposal
from schedpatch.wiring import logs
from schedpatch.wiring.protocol import on_host
from schedpatch.wiring.staticpod.program import running_version

TIMEOUT_SECONDS = 10
LAST_WITH_PLAIN_PORT = 22
LAST_WITH_PORT_FLAG = 23
# These would have the trial run listen, or reach the cluster.
_NOT_FOR_A_TRIAL = ("config", "secure-port", "port", "address", "bind-address", "master")


def accepts_the_config(proposal: Proposal) -> list[Finding]:
    proposal.progress("Checking the config")
    wiring, node, needs = proposal.wiring, proposal.wiring.node, proposal.rendering.needs
    if (binary := wiring.program.binary()) is None:
        inside = wiring.supervisor.traits.restarts_api_server
        return [not_judged(f"{node.distro} has none to ask" if inside else "none is running")]
    if (needs.image.ref if needs.image else node.base_image) != node.image:
        return [not_judged("the image changes")]
    version = node.known_version()
    if (running := running_version(wiring.program)) and running.minor != version.minor:
        return [not_judged(f"the running one is {running}")]
    flags = {name: value for name, value in (node.base_flags | needs.flags).items() if value is not None}
    return _judge(binary, proposal, flags)


def _judge(binary: str, proposal: Proposal, flags: dict[str, str]) -> list[Finding]:
    """`flags` are those it would run with."""
    rendering, version = proposal.rendering, proposal.wiring.node.known_version()
    if CONFIG_FILE not in rendering.files:
        return [not_judged("this version cannot check a Policy without running it")]
    chosen = {
        name: value
        for name, value in flags.items()
        if (name in rendering.needs.flags or name.startswith(("feature-gates", "leader-elect")))
        and name not in _NOT_FOR_A_TRIAL
        and not value.startswith("/")  # A path inside the pod.
        and not name.endswith(("-file", "-dir"))
    }
    try:
        with tempfile.TemporaryDirectory(prefix="schedpatch-") as folder, socket.socket() as closed_port:
            closed_port.bind(("127.0.0.1", 0))  # Bound and not listening, so that connections fail at once.
            trial = _write_trial(Path(folder), proposal, closed_port.getsockname()[1])
            fixed = {"config": str(trial), "write-config-to": f"{folder}/out.yaml", "secure-port": "0"}
            fixed |= {"port": "0"} if version.minor <= LAST_WITH_PORT_FLAG else {}
            arguments = (f"--{name}={value}" for name, value in (chosen | fixed).items())
            result = commands.execute([binary, *arguments], TIMEOUT_SECONDS)
    except OSError as error:
        return [not_judged(f"no temporary folder: {error.strerror}")]
    if result.ok:
        return []
    if result.status not in (1, 2, 255):
        return [not_judged(result.complaint)]
    reason = str(logs.last_error(result.errors.splitlines())).replace(f"{folder}/", "")
    message = f"this node's scheduler rejects the result: {reason}"
    return [Finding("error", "scheduler-rejects", message, remedy="Correct the patch.")]


def not_judged(reason: str) -> Finding:
    message = f"only schedpatch's own rules checked the config, not a scheduler binary: {reason}"
    return Finding("note", "not-judged", message)


def _write_trial(folder: Path, proposal: Proposal, closed_port: int) -> Path:
    """A copy of the config that reaches no cluster and takes none of the real scheduler's ports."""
    files = {name: documents.load(Source(name, text)) for name, text in proposal.rendering.files.items()}
    config = files[CONFIG_FILE]
    config.setdefault("clientConnection", {})["kubeconfig"] = str(folder / "kubeconfig")
    if POLICY_FILE in files:
        config["algorithmSource"]["policy"]["file"]["path"] = str(folder / POLICY_FILE)
    if proposal.wiring.node.known_version().minor <= LAST_WITH_PLAIN_PORT:
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            config["healthzBindAddress"] = config["metricsBindAddress"] = f"127.0.0.1:{free.getsockname()[1]}"
    for extender in config.get("extenders") or ():
        tls = extender.get("tlsConfig") or {}
        for key in filter(tls.get, schema.TLS_FILES):
            tls[key] = str(proposal.wiring.host.path(on_host(proposal.wiring, tls[key])))
    files["kubeconfig"] = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "none", "cluster": {"server": f"http://127.0.0.1:{closed_port}"}}],
        "contexts": [{"name": "none", "context": {"cluster": "none"}}],
        "current-context": "none",
    }
    for name, data in files.items():
        (folder / name).write_text(json.dumps(data))
    return folder / CONFIG_FILE
