"""The manual's links lead somewhere, its reference is complete, and its tutorial does what it says."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer.main
from markdown_it import MarkdownIt

from schedpatch.cli.app import app
from tests.support.samples import NODES

CHECKOUT = Path(__file__).parents[2]
PAGES = [
    *sorted(CHECKOUT.glob("*.md")),
    *sorted(CHECKOUT.glob("docs/**/*.md")),
    CHECKOUT / "bench/README.md",
    CHECKOUT / "tests/README.md",
]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    spans = (span for token in tokens(page) for span in token.children or ())
    addresses = filter(None, (span.attrGet("href") or span.attrGet("src") for span in spans))
    return [link for link in map(urlsplit, addresses) if not link.scheme]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = (found[index + 1] for index, token in enumerate(found) if token.type == "heading_open")
    titles = ("".join(span.content for span in heading.children) for heading in headings)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def target(page, link):
    return (page.parent / unquote(link.path)).resolve() if link.path else page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_and_anchors_resolve(page):
    def resolves(link):
        file = target(page, link)
        return file.exists() and (not link.fragment or link.fragment in anchors(file))

    assert [link.geturl() for link in links(page) if not resolves(link)] == []


def test_the_index_lists_every_page():
    index = CHECKOUT / "docs/README.md"
    assert {target(index, link) for link in links(index)} >= set(CHECKOUT.glob("docs/**/*.md")) - {index}


def test_the_reference_names_every_command_and_option():
    spans = (
        span
        for page in CHECKOUT.glob("docs/reference/*.md")
        for token in tokens(page)
        for span in token.children or ()
    )
    named = {word for span in spans if span.type == "code_inline" for word in span.content.split()}

    program = typer.main.get_command(app)
    public = [program, *(command for command in program.commands.values() if not command.hidden)]
    options = (each for command in public for each in command.params if each.param_type_name == "option")
    spellings = {name for option in options for name in (*option.opts, *option.secondary_opts)}

    assert {*program.commands, *spellings} - named == set()


def test_the_tutorial_runs_and_prints_what_it_shows(tmp_path):
    blocks = [token for token in tokens(CHECKOUT / "docs/tutorial.md") if token.type == "fence"]
    install, *commands = (block.content for block in blocks if block.info == "sh")
    assert "pip install" in install

    # In place of that block, this checkout's code goes by the command's name.
    shutil.copytree(NODES, tmp_path / NODES.relative_to(CHECKOUT))
    command = f'schedpatch() {{ {shlex.quote(sys.executable)} -m schedpatch "$@"; }}\n'
    run = subprocess.run(
        ["sh", "-ec", "".join([command, *commands])],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(CHECKOUT), "TMPDIR": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert run.returncode == 0, run.stdout

    def undated(text):
        return re.sub(r"\d{4}-\d\d-\d\dT[\d:]+Z|(?<=--root )/\S+", "VARIES", text)

    rest = undated(run.stdout)
    for shown in (undated(block.content) for block in blocks if block.info == "text"):
        assert shown in rest
        rest = rest.partition(shown)[2]
    assert rest == ""
