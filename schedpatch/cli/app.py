"""The command line's commands, in the order that help lists them."""

from typing import Annotated, Any

import typer

from schedpatch import __version__
from schedpatch.cli import agent, change, explain, render, rescue, show, simulate, status, validate, wait


def new_app(*, add_completion: bool = True, **context_settings: Any) -> typer.Typer:
    return typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        add_completion=add_completion,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110} | context_settings,
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"schedpatch {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
]
app = new_app()


@app.callback()
def schedpatch(version: Version = False) -> None:
    """Configure kube-scheduler on a kubeadm, RKE2, k3s or kOps control-plane node, with proof and rollback.

    \b
    Examples:
      sudo schedpatch plan --extender csi     # see what would change
      sudo schedpatch apply --extender csi    # do it, and verify it
      sudo schedpatch uninstall               # go back
      sudo schedpatch explain shop/db-0       # see why a pod is Pending, or where it goes

    \b
    Exit status:
      0  done, or nothing to do       3  failed and rolled back
      1  a problem was found          4  failed, and the scheduler did not recover
      2  refused; nothing changed     5  a bug in schedpatch
    """


for command in (
    status.detect,
    change.plan,
    simulate.simulate,
    explain.explain,
    change.apply,
    status.status,
    show.show,
    status.doctor,
    status.history,
    show.diff,
    change.rollback,
    change.uninstall,
    wait.wait,
    rescue.rescue,
    change.restart,
    change.adopt,
    render.render,
    validate.validate,
    render.presets,
    agent.agent,
):
    app.command()(command)

# Run by systemd and by the Helm chart, not by people.
for command in (agent.prestart, agent.repair, agent.await_retirement, agent.await_input):
    app.command(hidden=True)(command)
