"""Input that goes wrong in the field."""

import shutil

from tests.support.samples import FIXTURES

CASES = FIXTURES / "cases"


def overlaid(node, case):
    shutil.copytree(CASES / case / "overlay", node.root, dirs_exist_ok=True)
    return node


def said(run, code):
    """Return the text of the findings with this code, in a run with --json."""
    found = [each for each in run.json["findings"] if each["code"] == code]
    return "\n".join(
        f"{each['severity']}: {each['where']}: {each['message']}. {each['remedy']}" for each in found
    )
