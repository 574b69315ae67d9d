"""`detect`, `status`, `doctor` and `history`."""

from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path
from typing import Annotated, Any

import typer

from schedpatch.cli import output
from schedpatch.cli.options import Json, OnNode, grouped
from schedpatch.model import CONFIG_FILE, Finding, Revision, errors_in
from schedpatch.operations import results
from schedpatch.operations.diagnose import doctor as doctoring
from schedpatch.operations.diagnose import status as standing
from schedpatch.store.revisions import Store
from schedpatch.verify.health import endpoint

OFFLINE = "Offline: only files were read, and nothing about the running scheduler was verified."


@grouped
def detect(node: OnNode, as_json: Json = False) -> None:
    """Show the distro, the version and the paths, and the evidence for them.

    \b
    Example:
      sudo schedpatch detect
    """
    with output.reporting(as_json):
        session = node.session()
        found = session.detect(Store(session.host, skip_damaged=True).state()).node
        facts: dict[str, Any] = {
            "distro": found.distro,
            "kubeVersion": results.version_of(found),
            "image": found.image,
            "method": found.method,
            "wiring": [path for path in found.wiring_files if session.host.exists(path)],
            "base": found.base_flags.get("config") or found.base_flags.get("policy-config-file"),
            "config": f"{found.config_dir}/{CONFIG_FILE}",
            "wired": found.wired,
            "endpoint": endpoint(found)[0],
            "evidence": list(found.evidence),
        }
        if as_json:
            output.document(**facts, flags=found.flags)
        else:
            _fields({"version" if name == "kubeVersion" else name: value for name, value in facts.items()})


@grouped
def status(
    node: OnNode,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Show every control-plane node, and the SchedulerPatches.")
    ] = False,
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="With --cluster: ask only the API server, as this user."),
    ] = None,
    kube_context: Annotated[
        str | None,
        typer.Option("--context", metavar="NAME", help="With --cluster: the kubeconfig's context."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the patches, drift, health, and whether the running scheduler has them. Exits 1 on a problem.

    \b
    Examples:
      sudo schedpatch status
      schedpatch status --cluster --context production
    """
    with output.reporting(as_json):
        now = standing.get_status(
            node.session,
            cluster=cluster,
            names_a_node=node.is_named,
            kubeconfig=kubeconfig,
            context=kube_context,
        )
        result = results.of_status(now)
        if as_json:
            output.result(result)
        else:
            fields = _of_node(now) if isinstance(now, standing.Status) else {}
            fields |= {"leader": now.leader, "in effect": now.in_effect}
            _fields({name: value for name, value in fields.items() if value is not None})
            _show_cluster(result)
            if node.offline:
                output.say(OFFLINE)
            output.findings(now.findings, as_result=True)
        output.exit_on(now.findings)


@grouped
def doctor(node: OnNode, as_json: Json = False) -> None:
    """Explain a broken or silently ineffective scheduler, patched by schedpatch or not. Exits 1 on a fault.

    \b
    Example:
      sudo schedpatch doctor
    """
    with output.reporting(as_json):
        found, findings = doctoring.examine(node.session())
        if as_json:
            output.document(findings, ok=not errors_in(findings), distro=found.distro if found else None)
        else:
            output.findings(findings, as_result=True)
            if not errors_in(findings):
                _say_no_fault(findings)
            if node.offline:
                output.say(OFFLINE)
        output.exit_on(findings)


def _say_no_fault(findings: Sequence[Finding]) -> None:
    if any(finding.code in doctoring.UNCHECKED for finding in findings):
        output.say("Not everything could be checked. The rest shows nothing wrong.", colour="yellow")
    else:
        output.say("No known fault was found.", colour="green")


@grouped
def history(node: OnNode, as_json: Json = False) -> None:
    """List this node's revisions, oldest first.

    \b
    Example:
      sudo schedpatch history
    """
    with output.reporting(as_json):
        store = Store(node.session().host, skip_damaged=True)
        revisions = [_revision(revision) for revision in store.newest_first()][::-1]
        damaged = sorted(set(store.numbers()) - {revision["number"] for revision in revisions})
        warnings = [Finding("warning", "state-damaged", f"revision {each} is damaged") for each in damaged]
        if as_json:
            output.document(warnings, revisions=revisions)
            return
        output.findings(warnings)
        if not revisions:
            output.say("Nothing has been applied here.")
            return
        columns = ("number", "time", "command", "outcome", "verified", "patches", "failure")
        rows = ([_cell(revision[column], "") for column in columns] for revision in revisions)
        output.table(rows, [column.upper() for column in ("revision", *columns[1:])])


def _of_node(now: standing.Status) -> dict[str, Any]:
    node = now.wiring.node
    patches = [f"{p.name} ({'agent' if p.owner == 'agent' else p.origin})" for p in now.state.patches]
    return {
        "node": f"{node.distro} {node.version or ''}",
        "patches": patches
        or ("none; the base is converted" if now.state.needs and not now.state.adoption else "none"),
        "revision": now.revision and f"{now.revision.number}, {now.revision.time}",
        "files": {True: "in sync", False: "drifted", None: None}[now.in_sync],
        "scheduler": {True: f"healthy, pid {now.pid}", False: "unhealthy", None: None}[now.healthy],
        "loaded": now.loaded,
    }


def _show_cluster(result: results.StatusResult) -> None:
    tables = (
        (result.nodes, ("NODE", "LEADER", "READY", "STATE", "PATCHES", "CONFIG")),
        (result.resources, ("SCHEDULERPATCH", "ACCEPTED", "READY", "DEGRADED")),
    )
    for rows, header in tables:
        if rows:
            output.say()
            output.table(([_cell(value, "-") for value in astuple(each)[:-1]] for each in rows), header)


def _revision(revision: Revision) -> dict[str, Any]:
    return {
        "number": revision.number,
        "time": revision.time,
        "command": revision.command,
        "outcome": revision.outcome,
        "verified": revision.verified,
        "proofs": list(revision.proofs),
        "patches": [patch.name for patch in revision.state.patches],
        "files": [edit.path for edit in revision.edits],
        "failure": revision.failure,
    }


def _cell(value: Any, blank: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or blank


def _fields(fields: dict[str, Any]) -> None:
    output.table(
        ("" if index else name, _cell(item, "-"))
        for name, value in fields.items()
        for index, item in enumerate(value if isinstance(value, list) else [value])
    )
