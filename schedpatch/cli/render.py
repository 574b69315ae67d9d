"""`render` and `presets`."""

from typing import Annotated

import typer

from schedpatch import Patches, api
from schedpatch.cli import output
from schedpatch.cli.options import Json, NodeFlags, Root, command
from schedpatch.config import documents


@command()
def render(
    patches: Patches,
    node: NodeFlags,
    format: Annotated[str, typer.Option(metavar="F", help=f"One of {', '.join(api.formats())}.")] = "config",
    from_node: Annotated[
        bool, typer.Option("--from-node", help="Start from this node's base and recorded patches.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Print the config, or a distro's own form of it, on standard output.

    \b
    Examples:
      schedpatch render --extender csi --kube-version 1.34
      schedpatch render --extender csi --kube-version 1.34 --format kubeadm
      schedpatch render -f old-policy.json --kube-version 1.34 --distro k3s
      sudo schedpatch render --from-node --format kubeadm-patches
    """
    result = api.render(patches, format=format, from_node=from_node, **vars(node))
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings)
        output.write(result.text.removesuffix("\n"))  # Not masked: this is the file itself.


@command()
def presets(as_json: Json = False, root: Root = None) -> None:
    """List the known extenders and their settings, with your own from /etc/schedpatch/presets.

    \b
    Example:
      schedpatch presets
    """
    result = api.presets(root=root or "/")
    if as_json:
        output.print_json(result)
        return
    output.findings(result.findings)
    for preset in result.presets:
        output.say(f"{preset.name}: {preset.summary}", colour="cyan")
        for line in (*documents.dump(preset.extender).splitlines(), *(f"# {note}" for note in preset.notes)):
            output.say(f"  {line}")
        output.say()
