"""`kubectl schedpatch`: the commands that need no node, always with kubectl's own kubeconfig."""

from collections.abc import Callable

from schedpatch.cli import explain, output, render, rescue, show, simulate, status, validate, wait
from schedpatch.cli.app import Version, new_app
from schedpatch.model import refusal

READ_THE_CLUSTER = (
    status.status,
    show.show,
    show.diff,
    status.history,
    status.doctor,
    explain.explain,
    simulate.simulate,
)
INSTEAD = {
    "plan": "Apply the SchedulerPatch with spec.preview: true, and run `kubectl schedpatch wait`.",
    "apply": "Create a SchedulerPatch with `kubectl apply`.",
    "rollback": "Apply the SchedulerPatch's earlier spec with `kubectl apply`.",
    "uninstall": "Run `kubectl delete schedulerpatch NAME`.",
}

# An empty --kubeconfig is kubectl's own, even on a control-plane node.
app = new_app(
    add_completion=False, default_map={each.__name__: {"kubeconfig": ""} for each in READ_THE_CLUSTER}
)


@app.callback()
def schedpatch(version: Version = False) -> None:
    """See why pods go where they do, and check a change to that. It needs only a kubeconfig.

    \b
    Examples:
      kubectl schedpatch validate pack.yaml --kube-version 1.34   # check a SchedulerPatch
      kubectl schedpatch wait pack                                # follow it, or see its preview
      kubectl schedpatch show                                     # see the config in force
    """


def _refusing(name: str) -> Callable[[], None]:
    def refuse() -> None:
        with output.handle_errors(as_json=False, changes=False):
            raise refusal("bad-option", f"{name} works only on a control-plane node", remedy=INSTEAD[name])

    return refuse


for command in (
    *READ_THE_CLUSTER,
    wait.wait,
    validate.validate,
    render.render,
    render.presets,
    rescue.rescue,
):
    app.command()(command)
for name in INSTEAD:
    any_arguments = {"ignore_unknown_options": True, "allow_extra_args": True}
    app.command(name, hidden=True, context_settings=any_arguments)(_refusing(name))
