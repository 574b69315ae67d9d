"""`show` and `diff`."""

from typing import Annotated

import typer

from schedpatch import api
from schedpatch.cli import output
from schedpatch.cli.options import ClusterFlags, Json, NodeFlags, command


@command()
def show(
    node: NodeFlags,
    remote: ClusterFlags,
    patch: Annotated[str | None, typer.Argument(metavar="[PATCH]", help="From `status`.")] = None,
    as_json: Json = False,
) -> None:
    """Print the config in force, with the source of each setting; or one patch, as it was given.

    \b
    Examples:
      sudo schedpatch show
      sudo schedpatch show csi
      kubectl schedpatch show
    """
    result = api.show(patch, **vars(node), **vars(remote))
    if as_json:
        output.print_json(result)
    else:
        output.findings(result.findings)
        output.say(result.text.replace("\r\n", "\n").removesuffix("\n"))


@command()
def diff(
    node: NodeFlags,
    remote: ClusterFlags,
    before: Annotated[
        int | None, typer.Argument(metavar="[REV]", help="From `history`; 0 is before the first.")
    ] = None,
    after: Annotated[int | None, typer.Argument(metavar="[REV]", help="The current one by default.")] = None,
    as_json: Json = False,
) -> None:
    """Show how the patches and the config differ between two revisions; by default, the last change.

    \b
    Examples:
      sudo schedpatch diff
      sudo schedpatch diff 3      # since revision 3
      sudo schedpatch diff 3 5
    """
    result = api.diff(before, after, **vars(node), **vars(remote))
    if as_json:
        output.print_json(result)
        return
    output.findings(result.findings)
    verbs = {"create": "added", "change": "changed", "delete": "removed"}
    summary = ", ".join(f"{verbs[each.action]} {each.name}" for each in result.patches)
    output.say(f"From revision {result.before} to {result.after}: {summary or 'the same patches'}.\n")
    for text in (*(each.diff for each in result.patches), *(each.diff for each in result.edits)):
        output.diff(text)
