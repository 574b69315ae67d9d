"""Scratch copies of the sample nodes, and the command line run on them in this process."""

import contextlib
import json
import os
import re
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from typer.main import get_command
from typer.testing import CliRunner

import distros
from schedpatch.cli.app import app
from schedpatch.host.root import Host
from schedpatch.model import KubeVersion
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store

FIXTURES = Path(__file__).parents[1] / "fixtures"
NODES = FIXTURES / "nodes"
MANIFEST = "/etc/kubernetes/manifests/kube-scheduler.yaml"
CONFIG = "/etc/kubernetes/schedpatch/config.yaml"
STATE = "/var/lib/schedpatch"
_COMMANDS = get_command(app).commands
_NAMES = "|".join(_COMMANDS)
_ADVISED = re.compile(
    rf"`(?:sudo )?schedpatch ((?:{_NAMES})\b[^`|]*)|(?:: |^ *)(?:sudo )?schedpatch ((?:{_NAMES})\b[^|]*)"
)


@dataclass
class Run:
    status: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def codes(self):
        """Of the findings, in a run with --json."""
        return [finding["code"] for finding in self.json["findings"]]


def schedpatch(*args, status=0, stdin=None):
    """Fails the test unless it exits with `status`; None accepts any but a bug."""
    result = CliRunner().invoke(app, [*map(str, args)], input=stdin, catch_exceptions=False)
    run = Run(result.exit_code, result.stdout, result.stderr)
    assert run.status == status or (status is None and run.status != 5), f"exit {run.status}\n{run.output}"
    for advised in commands_in(run):
        assert_parses(advised)
    return run


def commands_in(run):
    """Each schedpatch command that a remedy advises, as a shell would split it."""
    remedies = run.output
    with contextlib.suppress(ValueError):
        remedies = (
            "\n".join(each["remedy"] for each in run.json["findings"])
            if run.stdout.startswith('{\n  "schemaV')
            else remedies
        )
    lines = (line for line in remedies.splitlines() if not line.lstrip("+- ").startswith("#"))
    return [shlex.split("".join(found), comments=True) for line in lines for found in _ADVISED.findall(line)]


def assert_parses(words):
    """Every test that prints advice checks it this way, so a new message is covered by its own test."""
    assert not {"PATCHES", "FILE", "NAME", "V", "REF"} & set(words), words
    _COMMANDS[words[0]].make_context(words[0], words[1:])


class SampleNode:
    def __init__(self, name, folder):
        self.root = Path(shutil.copytree(NODES / name, folder / name))
        # These samples have no binary to read a version from.
        self.options = ["--kube-version", "1.33.5"] if name.startswith(("k3s", "plain-unit")) else []

    def run(self, command, *args, **expectations):
        return schedpatch(command, "--root", self.root, "--offline", *self.options, *args, **expectations)

    def path(self, node_path):
        return self.root / node_path.lstrip("/")

    def read(self, node_path):
        return self.path(node_path).read_bytes().decode()

    def write(self, node_path, content):
        self.path(node_path).parent.mkdir(parents=True, exist_ok=True)
        self.path(node_path).write_bytes(content if isinstance(content, bytes) else content.encode())

    def replace(self, node_path, old, new):
        assert old in self.read(node_path)
        self.write(node_path, self.read(node_path).replace(old, new, 1))

    def wiring(self):
        version = KubeVersion.parse(self.options[1]) if self.options else None
        session = Session(Host(self.root, live=False), distros.ALL, version=version)
        return session.detect(Store(session.host, skip_damaged=True).state())

    def snapshot(self, *, state=False):
        """Every file's mode and bytes, and every folder; the state folder only on request."""
        found, folders, prefix = {}, [self.root], len(str(self.root))
        for folder in folders:  # The fault tests take thousands of these, and pathlib is slow.
            for entry in list(os.scandir(folder)):
                name = entry.path[prefix:]
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                if state or not (f"{name}/".startswith(f"{STATE}/") or STATE.startswith(f"{name}/")):
                    found[name] = entry.is_file() and (entry.stat().st_mode, Path(entry.path).read_bytes())
        return found
