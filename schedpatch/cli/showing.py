"""`show` and `diff`."""

from typing import Annotated

import typer

from schedpatch.cli import output
from schedpatch.cli.options import Json, OnNode, grouped
from schedpatch.operations import diff as comparing
from schedpatch.operations import show as showing


@grouped
def show(
    node: OnNode,
    patch: Annotated[str | None, typer.Argument(metavar="[PATCH]", help="From `status`.")] = None,
    as_json: Json = False,
) -> None:
    """Print the config in force, with the source of each setting; or one patch, as it was given.

    \b
    Examples:
      sudo schedpatch show
      sudo schedpatch show csi
    """
    with output.reporting(as_json):
        session = node.session()
        result = showing.in_force(session) if patch is None else showing.one_patch(session, patch)
        if as_json:
            output.result(result)
        else:
            output.findings(result.findings)
            output.say(result.text.replace("\r\n", "\n").removesuffix("\n"))


@grouped
def diff(
    node: OnNode,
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
      sudo schedpatch diff 3      since revision 3
      sudo schedpatch diff 3 5
    """
    with output.reporting(as_json):
        result = comparing.between(node.session(), before, after)
        if as_json:
            output.result(result)
            return
        verbs = {"create": "added", "change": "changed", "delete": "removed"}
        summary = ", ".join(f"{verbs[each.action]} {each.name}" for each in result.patches)
        output.say(f"From revision {result.before} to {result.after}: {summary or 'the same patches'}.\n")
        for text in (*(each.diff for each in result.patches), *(each.diff for each in result.edits)):
            output.diff(text)
