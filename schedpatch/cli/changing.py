"""The commands that change the node, and `plan`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import (
    NO_FOLDER,
    Canary,
    DryRun,
    Folder,
    Force,
    Json,
    Method,
    OnNode,
    Patches,
    Standby,
    Timeout,
    grouped,
)
from schedpatch.cli.progress import Steps
from schedpatch.host.deadline import deferred_signals
from schedpatch.model import Edit, Finding
from schedpatch.operations import adopt as adopting
from schedpatch.operations import history, requests, results
from schedpatch.operations.change import pipeline
from schedpatch.operations.change.job import Change
from schedpatch.operations.requests import Request
from schedpatch.operations.session import Session

POD_PROOFS = {"rehearsal": "a rehearsal placed synthetic pods", "canary": "a canary pod was bound"}
PAST_TENSE = {"create": "Created", "change": "Changed", "delete": "Removed"}


@grouped
def plan(
    patches: Patches,
    node: OnNode,
    method: Method = None,
    force: Force = False,
    as_json: Json = False,
    *,
    folder: Folder = NO_FOLDER,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if something would change.")] = False,
) -> None:
    """Run every check and show what `apply` would change. Writes nothing.

    \b
    Examples:
      sudo schedpatch plan --extender csi
      sudo schedpatch plan --kube-version 1.35    before an upgrade
      sudo schedpatch plan --patch-dir ./scheduler --prune --exit-code
    """
    with output.reporting(as_json, changes=True):
        request = requests.apply(folder.read(patches, node))
        would_change = _preview(node.session(method=method, force=force), request, as_json)
    if exit_code and would_change:
        raise typer.Exit(1)


@grouped
def apply(
    patches: Patches,
    node: OnNode,
    method: Method = None,
    timeout: Timeout = None,
    force: Force = False,
    canary: Canary = True,
    standby: Standby = True,
    as_json: Json = False,
    *,
    folder: Folder = NO_FOLDER,
) -> None:
    """Check, back up, write, restart and verify; roll back if that fails.

    Patches add up across runs, and applying a name again replaces that patch. With none, what is
    recorded is rendered again for the node as it is now.

    \b
    Examples:
      sudo schedpatch apply --extender csi
      sudo schedpatch apply --extender mine=http://127.0.0.1:9000 --scoring most-allocated
      sudo schedpatch apply --set csi.httpTimeout=5s
      sudo schedpatch apply -f scheduler-config.yaml
      sudo schedpatch apply                       after an upgrade
    """
    with output.reporting(as_json, changes=True):
        request = requests.apply(folder.read(patches, node))
        _run(
            node.session(method=method, timeout=timeout, force=force, canary=canary, standby=standby),
            request,
            as_json,
        )


@grouped
def rollback(
    node: OnNode,
    revision: Annotated[int | None, typer.Argument(metavar="REVISION", help="From `history`.")] = None,
    timeout: Timeout = None,
    force: Force = False,
    canary: Canary = True,
    standby: Standby = True,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Go back to an earlier revision's patches, rendered for the node as it is now.

    \b
    Examples:
      sudo schedpatch rollback      the previous patches
      sudo schedpatch rollback 3
    """
    with output.reporting(as_json, changes=True):
        session = node.session(timeout=timeout, force=force, canary=canary, standby=standby)
        request = requests.rollback(lambda: history.chosen(session.store, revision))
        (_preview if dry_run else _run)(session, request, as_json)


@grouped
def uninstall(
    node: OnNode,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="From `status`.")] = None,
    timeout: Timeout = None,
    force: Force = False,
    canary: Canary = True,
    standby: Standby = True,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Remove the named patches, or all of them. Other people's edits stay.

    \b
    Examples:
      sudo schedpatch uninstall
      sudo schedpatch uninstall csi
    """
    with output.reporting(as_json, changes=True):
        session = node.session(timeout=timeout, force=force, canary=canary, standby=standby)
        (_preview if dry_run else _run)(session, requests.uninstall(names or []), as_json)


@grouped
def restart(
    node: OnNode,
    timeout: Timeout = None,
    force: Force = False,
    canary: Canary = True,
    standby: Standby = True,
    as_json: Json = False,
) -> None:
    """Restart the scheduler, checked and verified like any change, so that it reads its files again.

    \b
    Example:
      sudo schedpatch restart    after replacing an extender's certificate
    """
    with output.reporting(as_json, changes=True):
        _run(
            node.session(timeout=timeout, force=force, canary=canary, standby=standby),
            requests.restart(),
            as_json,
        )


@grouped
def adopt(
    node: OnNode,
    method: Method = None,
    timeout: Timeout = None,
    force: Force = False,
    canary: Canary = True,
    standby: Standby = True,
    as_json: Json = False,
    dry_run: DryRun = False,
) -> None:
    """Turn the config that the scheduler already has into patches, which can then be changed or removed.

    The settings in force stay the same, and a full `uninstall` returns to the node as it was found.

    \b
    Examples:
      sudo schedpatch adopt --dry-run
      sudo schedpatch adopt
    """
    with output.reporting(as_json, changes=True):
        session = node.session(method=method, timeout=timeout, force=force, canary=canary, standby=standby)
        (_preview if dry_run else _run)(session, adopting.request(session), as_json)


def _preview(session: Session, request: Request, as_json: bool) -> bool:
    """Returns whether anything would change."""
    change = pipeline.preview(session, request)
    if as_json:
        output.result(results.of_plan(change))
        return change.needed
    output.findings(change.findings)
    for edit in change.plan.edits:
        show_diff(edit)
    _say_proofs(change)
    if not change.needed:
        output.say("Nothing to do.")
        return False
    if change.plan.goal.patches != change.state.patches:
        output.say(
            f"Patches afterwards: {', '.join(each.name for each in change.plan.goal.patches) or 'none'}."
        )
    restarts = change.wiring.supervisor.restarts if change.plan.restart else "nothing"
    if change.plan.restart and not session.host.live:
        output.say("Offline, nothing is rehearsed, probed or restarted.")
        output.say(f"On the live node this restarts {restarts}.")
    else:
        output.say(f"This would restart {restarts}.")
    if change.plan.goal.needs:
        output.say(change.node.persistence_note)
    return True


def _run(session: Session, request: Request, as_json: bool) -> None:
    steps = session.progress = Steps(as_json=as_json)
    shown: list[Finding] = []

    def warn(findings: Sequence[Finding]) -> None:
        steps.finish_step()
        shown.extend(findings)
        output.findings(shown)

    with deferred_signals() as session.stop:
        with steps:
            change = pipeline.run(session, request, None if as_json else warn)
        if as_json:
            output.result(results.of_change(change))
        else:
            output.findings(finding for finding in change.findings if finding not in shown)
            _summarise(change)


def show_diff(edit: Edit) -> None:
    output.diff(results.diff_of(edit))


def _summarise(change: Change) -> None:
    goal = change.plan.goal
    without = "none; the base is converted" if goal.needs and not goal.adoption else "none"
    names = ", ".join(patch.name for patch in goal.patches) or without
    if change.revision is None:
        output.say(f"Nothing to do. Patches: {names}.")
    else:
        kept = {finding.where for finding in change.findings if finding.code == "config-kept"}
        for edit in change.plan.edits:
            if edit.path not in kept:
                output.say(f"{PAST_TENSE[edit.action]} {edit.path}")
        output.say(f"Revision {change.revision.number} on {change.node.distro}. Patches: {names}.")
        if change.verified and change.restarted:
            shown = ", and /configz shows the config" if goal.needs else ""
            message = f"Verified: a new scheduler is healthy, stays up and can read the API{shown}."
            output.say(message, colour="green")
        elif change.restarted:
            output.say("The scheduler was restarted, but only partly verified:", colour="yellow")
        elif not change.plan.restart:
            output.say("No restart was needed.")
    _say_proofs(change)
    for gap in change.gaps:
        output.say(f"{gap[0].upper()}{gap[1:]}.", colour="yellow")
    if change.revision and goal.needs and change.state.needs is None:
        output.say(change.node.persistence_note)


def _say_proofs(change: Change) -> None:
    if had := [text for name, text in POD_PROOFS.items() if name in change.proofs]:
        output.say(f"Proof of scheduling: {', and '.join(had)}.", colour="green")
