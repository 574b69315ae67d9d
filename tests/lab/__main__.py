"""Lab nodes by hand: python -m tests.lab up|run|put|install|down"""

import argparse
import os
import sys
from contextlib import ExitStack

from tests.lab.binaries import DEFAULT_VERSION
from tests.lab.errors import LabError
from tests.lab.node import DEFAULT_SYNC_FREQUENCY, NODE_VERSIONS, LabNode
from tests.lab.standins import STAND_INS


def up(options: argparse.Namespace) -> None:
    node = LabNode(options.kube_version, name=options.name, sync_frequency=options.sync_frequency)
    node.up(outlive_caller=True)
    with ExitStack() as on_failure:
        on_failure.callback(node.down)
        if options.distro in STAND_INS:
            STAND_INS[options.distro](node)
        on_failure.pop_all()
    print(f"{node.name} is up")


def run(options: argparse.Namespace) -> None:
    os.umask(0o022)
    argv = [*LabNode(name=options.name).sandbox.entry_command(), *(options.command or ["bash"])]
    os.execvp(argv[0], argv)


def put(options: argparse.Namespace) -> None:
    LabNode(name=options.name).put(options.source, options.destination)


def install(options: argparse.Namespace) -> None:
    LabNode(name=options.name).install_schedpatch()


def down(options: argparse.Namespace) -> None:
    LabNode(name=options.name).down()


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description="Throw-away Kubernetes nodes.")
    subparsers = parser.add_subparsers(required=True, metavar="VERB")
    verbs = {}
    for action, summary in {
        up: "boot a node that stays until `down`",
        run: "run a command, or a shell, as its root",
        put: "copy a file or folder onto it",
        install: "install this checkout on it",
        down: "stop it and delete it",
    }.items():
        verbs[action] = subparsers.add_parser(action.__name__, help=summary)
        verbs[action].add_argument("name")
        verbs[action].set_defaults(action=action)
    verbs[up].add_argument("--kube-version", choices=NODE_VERSIONS, default=DEFAULT_VERSION)
    verbs[up].add_argument("--distro", choices=["kubeadm", *STAND_INS], default="kubeadm")
    verbs[up].add_argument("--sync-frequency", default=DEFAULT_SYNC_FREQUENCY)
    verbs[run].add_argument("command", nargs=argparse.REMAINDER)
    verbs[put].add_argument("source")
    verbs[put].add_argument("destination")
    return parser


if __name__ == "__main__":
    arguments = build_parser().parse_args()
    try:
        arguments.action(arguments)
    except LabError as error:
        sys.exit(f"lab: {error}")
