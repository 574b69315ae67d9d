"""Running a command that is killed, or whose disk fails, at a chosen step of its writing."""

import contextlib
import errno
import functools
import gc
import os
import pickle
import signal
import sys
import tempfile
import traceback
from pathlib import Path
from typing import NamedTuple
from unittest import mock

EXHAUSTIVE = bool(os.environ.get("SCHEDPATCH_EVERY_STEP"))
"""Also try the steps that are as good as their neighbours, which takes many minutes."""

_CALLS = ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod", "os.chown", "os.utime")


class Step(NamedTuple):
    """A system call that is about to be made. Paths are as the node sees them."""

    call: str
    path: str
    target: str = ""

    @property
    def stages_journal(self):
        return ".schedpatch-tmp/" in self.path

    def replaces(self, ending):
        return self.call == "rename" and self.target.endswith(ending) and not self.stages_journal


def steps_of(node, command):
    """Every step that the command takes when nothing goes wrong."""
    steps = []
    with _watching(node.root, steps.append):
        node.run(*command)
    return steps


def files_at_each_step(node, command):
    """What a kill would leave, were it to come before each step in turn."""
    found = []
    with _watching(node.root, lambda step: found.append((step, node.snapshot(state=True)))):
        node.run(*command)
    return found


def killed_at(node, command, index):
    assert in_child(node, _at(index, _kill), lambda: node.run(*command)) is None, "it was not killed"


def killed_before_rename(scene, ending):
    """Just as the file whose path has this ending is about to be replaced."""

    def before_step(step):
        if step.replaces(ending):
            _kill(step)

    assert in_child(scene.node, before_step, lambda: scene.node.run(*scene.command)) is None


def failing_at(node, command, index, *, for_good=False):
    """With `for_good`, every later step fails too, as when a disk turns read-only."""

    def fail(step):
        code = errno.EROFS if for_good else errno.EIO
        raise OSError(code, os.strerror(code))

    with _watching(node.root, _at(index, fail, for_good)):
        return node.run(*command, "--json", status=None)


def disturbed_at(node, command, index, disturb):
    return in_child(
        node, _at(index, lambda step: disturb()), lambda: node.run(*command, "--json", status=None)
    )


def in_child(node, before_step, work):
    """The result of `work`, or None if the child was killed."""
    with tempfile.TemporaryFile() as results:
        if (child := os.fork()) == 0:
            try:
                gc.disable()  # A collection would copy every page of the parent.
                with _watching(node.root, before_step):
                    pickle.dump(work(), results)
                results.flush()
                os._exit(0)
            except BaseException:
                os.write(results.fileno(), traceback.format_exc().encode())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        results.seek(0)
        assert status in (0, -signal.SIGKILL), results.read().decode()
        return pickle.load(results) if status == 0 else None


def _kill(step):
    os.kill(os.getpid(), signal.SIGKILL)


def _at(index, act, and_after=False):
    taken = -1

    def before_step(step):
        nonlocal taken
        taken += 1
        if taken == index or (and_after and taken > index):
            act(step)

    return before_step


@functools.cache
def _listeners():
    """An audit hook cannot be removed again, so there is one, which passes events on."""
    listeners = []
    sys.addaudithook(lambda event, args: listeners and listeners[-1](event, args))
    return listeners


@contextlib.contextmanager
def _watching(root, before_step):
    prefix = str(root.resolve())

    def report(call, *files):
        paths = [str(Path(f"/proc/self/fd/{f}").readlink() if isinstance(f, int) else f) for f in files]
        if paths[0].startswith(prefix):
            before_step(Step(call, *(path.removeprefix(prefix) or "/" for path in paths)))

    def audit(event, args):
        if event in _CALLS:
            report(event.removeprefix("os."), *args[: 2 if event == "os.rename" else 1])
        elif event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR):
            report("write" if isinstance(args[0], int) else "create", args[0])

    _listeners().append(audit)
    try:
        with mock.patch.object(os, "fsync", lambda descriptor: report("fsync", descriptor)):
            yield
    finally:
        _listeners().pop()
