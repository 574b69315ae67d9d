"""The commands that change the node, and `plan`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

import typer

from schedpatch import ChangeResult, Finding, Patches, PlanResult, api
from schedpatch.cli import output
from schedpatch.cli.options import (
    Allow,
    ChangeFlags,
    DryRun,
    Method,
    NodeFlags,
    RestartFlags,
    Scheduler,
    command,
)
from schedpatch.cli.progress import Steps
from schedpatch.host.deadline import deferred_signals

POD_PROOFS = {
    "rehearsal": "a rehearsal placed synthetic pods",
    "binding": "the extender bound a pod",
    "canary": "a canary pod was bound",
}
PAST_TENSE = {"create": "Created", "change": "Changed", "delete": "Removed"}


@command(changes=True)
def plan(
    patches: Patches,
    node: NodeFlags,
    flags: ChangeFlags,
    method: Method = None,
    scheduler: Scheduler = None,
    exit_code: Annotated[bool, typer.Option("--exit-code", help="Exit 1 if something would change.")] = False,
) -> None:
    """Run every check and show what `apply` would change. Writes nothing.

    \b
    Examples:
      sudo schedpatch plan --extender csi
      sudo schedpatch plan --kube-version 1.35    # before an upgrade
      sudo schedpatch plan --patch-dir ./scheduler --prune --exit-code
    """
    result = api.plan(patches, method=method, scheduler=scheduler, force=flags.force, **vars(node))
    _print(result, node, flags.as_json)
    if exit_code and result.would_change:
        raise typer.Exit(1)


@command(changes=True)
def apply(
    patches: Patches,
    node: NodeFlags,
    how: RestartFlags,
    flags: ChangeFlags,
    method: Method = None,
    scheduler: Scheduler = None,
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
      sudo schedpatch apply                       # after an upgrade
    """
    _run_change(partial(api.apply, patches, method=method, scheduler=scheduler), node, how, flags)


@command(changes=True)
def rollback(
    node: NodeFlags,
    how: RestartFlags,
    flags: ChangeFlags,
    revision: Annotated[int | None, typer.Argument(metavar="REVISION", help="From `history`.")] = None,
    allow: Allow = None,
    dry_run: DryRun = False,
) -> None:
    """Go back to an earlier revision's patches, rendered for the node as it is now.

    \b
    Examples:
      sudo schedpatch rollback      # the previous patches
      sudo schedpatch rollback 3
    """
    _run_change(partial(api.rollback, revision, allow=allow, dry_run=dry_run), node, how, flags)


@command(changes=True)
def uninstall(
    node: NodeFlags,
    how: RestartFlags,
    flags: ChangeFlags,
    names: Annotated[list[str] | None, typer.Argument(metavar="NAME", help="From `status`.")] = None,
    allow: Allow = None,
    dry_run: DryRun = False,
) -> None:
    """Remove the named patches, or all of them. Other people's edits stay.

    \b
    Examples:
      sudo schedpatch uninstall
      sudo schedpatch uninstall csi
    """
    _run_change(partial(api.uninstall, *names or (), allow=allow, dry_run=dry_run), node, how, flags)


@command(changes=True)
def restart(node: NodeFlags, how: RestartFlags, flags: ChangeFlags) -> None:
    """Restart the scheduler, checked and verified like any change, so that it reads its files again.

    \b
    Example:
      sudo schedpatch restart    # after replacing an extender's certificate
    """
    _run_change(api.restart, node, how, flags)


@command(changes=True)
def adopt(
    node: NodeFlags, how: RestartFlags, flags: ChangeFlags, method: Method = None, dry_run: DryRun = False
) -> None:
    """Turn the config that the scheduler already has into patches, which can then be changed or removed.

    The settings in force stay the same, and a full `uninstall` returns to the node as it was found.

    \b
    Examples:
      sudo schedpatch adopt --dry-run
      sudo schedpatch adopt
    """
    _run_change(partial(api.adopt, method=method, dry_run=dry_run), node, how, flags)


def _run_change(
    call: Callable[..., ChangeResult | PlanResult], node: NodeFlags, how: RestartFlags, flags: ChangeFlags
) -> None:
    """Call the API with progress on stderr. Ctrl-C rolls the change back, and does not cut it short."""
    steps = Steps(as_json=flags.as_json)
    options = {**vars(node), **vars(how), "force": flags.force}

    def warn(findings: Sequence[Finding]) -> None:
        steps.close()  # Stop the spinner first.
        output.findings(findings)

    with deferred_signals() as stop:
        with steps:
            result = call(progress=steps, on_findings=None if flags.as_json else warn, stop=stop, **options)
        _print(result, node, flags.as_json)


def _print(result: ChangeResult | PlanResult, node: NodeFlags, as_json: bool) -> None:
    if as_json:
        output.print_json(result)
        return
    output.findings(result.findings)
    if isinstance(result, PlanResult):
        _print_plan(result, node.offline)
    else:
        _print_change(result)
    if result.persistence:
        output.say(result.persistence)


def _print_plan(result: PlanResult, offline: bool) -> None:
    for edit in result.edits:
        output.diff(edit.diff)
    output.workloads(result.workloads, "would lose", is_checked="workloads" in result.proofs)
    _print_proofs(result.proofs)
    if not result.would_change:
        output.say("Nothing to do.")
        return
    output.say(f"Patches afterwards: {', '.join(result.patches) or 'none'}.")
    if result.restarts and offline:
        output.say("Offline, nothing is rehearsed, probed or restarted.")
        output.say(f"On the live node this restarts {result.restarts}.")
    else:
        output.say(f"This would restart {result.restarts or 'nothing'}.")


def _print_change(result: ChangeResult) -> None:
    names = ", ".join(result.patches) or output.no_patches_label(result.installed, result.adopted)
    if result.revision is None:
        output.say(f"Nothing to do. Patches: {names}.")
    else:
        kept = {finding.where for finding in result.findings if finding.code == "config-kept"}
        for edit in result.edits:
            if edit.path not in kept:
                output.say(f"{PAST_TENSE[edit.action]} {edit.path}")
        output.say(f"Revision {result.revision} on {result.distro}. Patches: {names}.")
        if result.verified and result.restarted:
            shown = ", and /configz shows the config" if result.installed else ""
            message = f"Verified: a new scheduler is healthy, stays up and can read the API{shown}."
            output.say(message, colour="green")
        elif result.restarted:
            output.say("The scheduler was restarted, but only partly verified:", colour="yellow")
        elif not result.restarts:
            output.say("No restart was needed.")
    output.workloads(result.workloads, "lost", is_checked="workloads" in result.proofs)
    _print_proofs(result.proofs)
    for gap in result.unverified:
        output.say(f"{gap[0].upper()}{gap[1:]}.", colour="yellow")


def _print_proofs(proofs: Sequence[str]) -> None:
    if texts := [text for name, text in POD_PROOFS.items() if name in proofs]:
        output.say(f"Proof of scheduling: {', and '.join(texts)}.", colour="green")
