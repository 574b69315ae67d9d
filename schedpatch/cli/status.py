"""`detect`, `status`, `doctor` and `history`."""

from dataclasses import astuple
from typing import Any

from schedpatch import StatusResult, api
from schedpatch.cli import output
from schedpatch.cli.options import ClusterFlags, Json, NodeFlags, command

OFFLINE = "Offline: only files were read, and nothing about the running scheduler was verified."


@command()
def detect(node: NodeFlags, as_json: Json = False) -> None:
    """Show the distro, the version and the paths, and the evidence for them.

    \b
    Example:
      sudo schedpatch detect
    """
    result = api.detect(**vars(node))
    if as_json:
        output.print_json(result)
    else:
        facts = (each for each in vars(result).items() if each[0] not in ("flags", "findings"))
        _print_fields({name.removeprefix("kube_"): value for name, value in facts})


@command(without=("node",))
def status(node: NodeFlags, remote: ClusterFlags, as_json: Json = False) -> None:
    """Show the patches, drift, health, and whether the running scheduler has them. Exits 1 on a problem.

    \b
    Examples:
      sudo schedpatch status
      schedpatch status --cluster --context production
    """
    result = api.status(
        cluster=remote.cluster, kubeconfig=remote.kubeconfig, context=remote.context, **vars(node)
    )
    if as_json:
        output.print_json(result)
    else:
        fields = _node_fields(result) if result.distro else {}
        fields |= {"leader": result.leader, "in effect": result.in_effect}
        _print_fields({name: value for name, value in fields.items() if value is not None})
        _print_cluster(result)
        if node.offline:
            output.say(OFFLINE)
        output.findings(result.findings, as_result=True)
    output.exit_if_errors(result.findings)


@command()
def doctor(node: NodeFlags, remote: ClusterFlags, as_json: Json = False) -> None:
    """Explain a broken or silently ineffective scheduler, patched by schedpatch or not. Exits 1 on a fault.

    \b
    Examples:
      sudo schedpatch doctor
      kubectl schedpatch doctor
    """
    result = api.doctor(**vars(node), **vars(remote))
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings, as_result=True)
        if result.ok and result.complete:
            output.say("No known fault was found.", colour="green")
        elif result.ok:
            output.say("Not everything could be checked. The rest shows nothing wrong.", colour="yellow")
        if node.offline:
            output.say(OFFLINE)
    output.exit_if_errors(result.findings)


@command()
def history(node: NodeFlags, remote: ClusterFlags, as_json: Json = False) -> None:
    """List a node's revisions, oldest first.

    \b
    Examples:
      sudo schedpatch history
      kubectl schedpatch history
    """
    result = api.history(**vars(node), **vars(remote))
    if as_json:
        output.print_json(result)
        return
    output.findings(result.findings)
    if not result.revisions:
        output.say("Nothing has been applied here.")
        return
    columns = ("number", "time", "command", "outcome", "verified", "patches", "failure")
    rows = ([_cell(getattr(each, column), "") for column in columns] for each in result.revisions)
    output.table(rows, [column.upper() for column in ("revision", *columns[1:])])


def _node_fields(result: StatusResult) -> dict[str, Any]:
    patches = [f"{p.name} ({'agent' if p.owner == 'agent' else p.origin})" for p in result.patches]
    return {
        "node": f"{result.distro} {result.kube_version or ''}",
        "patches": patches or output.no_patches_label(result.installed, result.adopted),
        "revision": result.revision and f"{result.revision}, {result.revision_time}",
        "files": {True: "in sync", False: "drifted", None: None}[result.in_sync],
        "scheduler": {True: f"healthy, pid {result.pid}", False: "unhealthy", None: None}[result.healthy],
        "loaded": result.loaded,
    }


def _print_cluster(result: StatusResult) -> None:
    tables = (
        (result.nodes, ("NODE", "LEADER", "READY", "STATE", "PATCHES", "CONFIG")),
        (result.resources, ("SCHEDULERPATCH", "ACCEPTED", "READY", "DEGRADED")),
    )
    for rows, header in tables:
        if rows:
            output.say()
            output.table(([_cell(value, "-") for value in astuple(each)[:-1]] for each in rows), header)


def _cell(value: Any, blank: str) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return (", ".join(value) if isinstance(value, list) else str(value or "")) or blank


def _print_fields(fields: dict[str, Any]) -> None:
    output.table(
        ("" if index else name, _cell(item, "-"))
        for name, value in fields.items()
        for index, item in enumerate(value if isinstance(value, list) else [value])
    )
