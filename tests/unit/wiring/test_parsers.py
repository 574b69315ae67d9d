"""The parsers, on the fuzzer's examples and on what it has found."""

import pytest

from schedpatch.model import Refused
from schedpatch.wiring import logs
from schedpatch.wiring.service import unit_file
from tests.fuzz import targets

FOUND = [
    (targets.unit_files, b"[Service]\nExecStart=/bin/k3s \\ \n  server\n"),
    (targets.command_lines, b"--_\nvalue"),
    (targets.pod_logs, b'T stderr F E0101 "command failed" err=<\n'),
]


@pytest.mark.parametrize(
    ("target", "data"),
    [*((target, data) for target, all_ in targets.EXAMPLES.items() for data in all_), *FOUND],
)
def test_the_fuzzed_properties_hold(target, data):
    target(data)


def command(value):
    text = f"[Unit]\nExecStart=elsewhere\n[Service]\nExecStart={value}\n"
    [directive] = unit_file.directives(text)
    return text, directive


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("k3s \\\n  server \\\n# a note\n  '--a' \\\n", ["k3s", "server", "--a"]),
        ("k3s \\\r\n\tserver\r", ["k3s", "server"]),
        ("k3s --a=\"b c\" 'it'\\''s' \\x41\\s", ["k3s", "--a=b c", "it's", "A "]),
        ("k3s a\\\\\nb", ["k3s", "a\\"]),
    ],
)
def test_words_are_read_as_systemd_reads_them(value, words):
    assert [word.value for word in command(value)[1].words] == words


@pytest.mark.parametrize("value", ["k3s server \\ ", "k3s 'server", 'k3s "server'])
def test_a_command_that_would_swallow_our_word_is_refused(value):
    with pytest.raises(Refused, match="open quote, or a backslash"):
        unit_file.append_words(*command(value), ["--ours"])


@pytest.mark.parametrize(
    ("lines", "error"),
    [
        (['E0101 10:00:00.1  1 run.go:72] "command failed" err="no \\"x\\""', "I0101 bye"], 'no "x"'),
        (['"command failed" err=<', "\tone", "\ttwo"], "one two"),
        (['"command failed" err=<'], '"command failed" err=<'),
        (["Error: unknown flag: --x", "level=fatal scheduler exited"], "Error: unknown flag: --x"),
        (["", " "], None),
    ],
)
def test_the_reason_for_a_death_is_found(lines, error):
    assert logs.last_error(lines) == error
