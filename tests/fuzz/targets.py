"""What must hold for any input. Each target takes bytes, so a finding can be kept as a unit test."""

import contextlib
import copy
import json
import os
import re

from schedpatch.config import documents, patches
from schedpatch.config.compose import compose
from schedpatch.config.documents.reading import is_whole_file
from schedpatch.config.tables import flags
from schedpatch.config.validate import validate
from schedpatch.host import secrets
from schedpatch.model import CONFIG_FILE, Base, KubeVersion, Refused, Source, Target, errors_in
from schedpatch.wiring import logs, yaml_edit
from schedpatch.wiring.rancher import server_edit
from schedpatch.wiring.rancher.server_settings import ServerSettings
from schedpatch.wiring.service import unit_file
from schedpatch.wiring.service.services import Service

OURS = "--kube-scheduler-arg=config=/var/lib/schedpatch-fuzz"


def unit_files(data):
    """A word that is added reads back as given, disturbs no other, and comes out without a trace."""
    text, _, extra = os.fsdecode(data).partition("\0")
    environment = unit_file.assignments(text)
    for directive in unit_file.directives(text):
        for word in directive.words:
            assert directive.value_start <= word.start < word.end <= len(text)
            unit_file.expand(unit_file.with_specifiers(word.value, "k3s"), environment)

    literal = unit_file.with_specifiers(unit_file.literal(OURS + extra), "k3s")
    assert unit_file.expand(literal, environment) == [OURS + extra]

    command = _command(text)
    if not (command and command.words and command.is_well_formed):
        return
    edited = unit_file.append_words(text, command, [OURS + extra])
    words = _command(edited).words
    assert [word.value for word in words] == [*(word.value for word in command.words), OURS + extra]
    assert _other_directives(edited) == _other_directives(text)
    assert unit_file.remove_words(edited, words[-1:]) == text


def command_lines(data):
    """Flags never overlap, and mean the same once each is spelt `--name=value`."""
    args = os.fsdecode(data).split("\n")
    found = flags.scan(args)
    used = [index for flag in found for index in range(flag.index, flag.index + flag.width)]
    assert used == sorted(set(used))
    assert all(index < len(args) for index in used)

    values = flags.effective(args)
    respelt = [f"--{flag.name.replace('-', '_')}={flag.value}" for flag in found]
    assert flags.effective(respelt) == values
    gates = flags.join_gates(values.get("feature-gates", ""))
    assert flags.join_gates(gates) == gates
    assert flags.gate(flags.join_gates(gates, "Ours=true"), "Ours") is True


def pod_logs(data):
    """Any log has a short last error or none, and both runtimes' records give back what was printed."""
    text = data.decode(errors="replace")
    for lines in (logs.container_lines(text), text.split("\n")):
        error = logs.last_error(lines)
        assert (error is None) == (not "".join(lines).strip())
        assert error is None or 0 < len(error) <= logs.MAX_ERROR_LENGTH
        assert error or not logs.ends_fatally(lines)

    printed = text.split("\n")
    cri = "".join(f"T stderr P {line[:5]}\nT stderr F {line[5:]}\n" for line in printed)
    docker = "".join(json.dumps({"log": line + "\n"}) + "\n" for line in printed)
    assert logs.container_lines(cri) == logs.container_lines(docker) == (text + "\n").splitlines()


def patch_files(data):
    """Any file is a patch or a refusal, and what is composed from it starts by the same rules."""
    with contextlib.suppress(Refused):
        source = documents.decode(data, "/fuzz.yaml")
        is_whole_file(source)
        patch = patches.from_file("fuzz", source)
        for version in map(KubeVersion, (25, 37)):
            config = compose(Target(version, "/", "/kubeconfig"), Base(), [patch]).files[CONFIG_FILE]
            found = validate(Source("", config), version, read=lambda path: Source(path, ""))
            assert not errors_in(found), found


def manifests(data):
    """An edit says what was meant, and undoing it gives back the data; or it is refused."""
    with contextlib.suppress(Refused):
        old = yaml_edit.read(data, "")
        if isinstance(old, dict) and isinstance(old.get("a"), list) and old == copy.deepcopy(old):
            new = old | {"a": [*old["a"][1:], "--ours"]}
            edited = yaml_edit.rewrite(data, "", new)
            assert yaml_edit.read(edited, "") == new
            assert yaml_edit.read(yaml_edit.rewrite(edited, "", old), "") == old


def server_settings(data):
    """Whatever the unit and the config say, a flag that schedpatch adds takes effect or is refused."""
    arguments, _, config = os.fsdecode(data).partition("\0")
    service = Service(
        "k3s", "systemd", "/k3s.service", f"[Service]\nExecStart=/bin/k3s server {arguments}\n", {}
    )
    settings = ServerSettings("k3s", service, {"/etc/rancher/k3s/config.yaml": os.fsencode(config)})
    settings.faults()
    with contextlib.suppress(Refused):
        wired = server_edit.with_drop_in(settings, {"kube-scheduler-arg+": ["config=/ours"]}, None)
        assert wired.scheduler_flags()["config"] == "/ours"


def passwords(data):
    """A password in a URL is masked, whatever it and the user's name are made of."""
    user, _, password = data.decode(errors="replace").partition("\0")
    if re.fullmatch(r"[^\s/:\[\"']*", user) and re.fullmatch(r"(?!\d+/)[^\s\"']*", password):
        shown = secrets.mask(f"url: http://{user}:{password}hunter2@host:9/")
        assert "hunter2@host" not in shown


def _command(text):
    return next((each for each in unit_file.directives(text) if each.key == "ExecStart"), None)


def _other_directives(text):
    return [(each.key, each.value) for each in unit_file.directives(text) if each.key != "ExecStart"]


EXAMPLES = {
    patch_files: [
        b"kind: List\nitems:\n- {kind: Service, metadata: {}}\n"
        b"- kind: ConfigMap\n  data:\n    c: |\n      profiles:\n"
        b"      - {schedulerName: a, plugins: {queueSort: {enabled: [{name: PrioritySort}]}, novel: {}}}\n",
        b"kind: Policy\nextenders: [{urlPrefix: 'http://a', filterVerb: f, apiVersion: v1}]\n---\n"
        b"algorithmSource: {policy: {file: {path: /p}}}\nnovel: [1]\n",
    ],
    manifests: [b"a:\n- --x\t# why\n- 'y'\t\nb: &c {d: [1]}\ne: *c\n", b'{"a": ["x",\t"y"]}\r\n'],
    server_settings: [b"--disable a --debug true -s b --kube-scheduler-arg v-=1\0kube-scheduler-arg:\n"],
    passwords: [b"ann@example.test\0a/b#@"],
    unit_files: [
        b"[Service]\nExecStart=/bin/k3s \\\n    server \\\n\t'--token' \\\n# note\n\t\"a b\" \\\n\nA=b\n",
        b'[Service]\r\nEnvironment="A=b c"\r\nExecStart=-/bin/k3s server $A ${A} %n \\x41\r\n\0it\'s $5%',
        b"export A='b'\nB=\"c\\\n\"\n[Service]\nExecStart=k3s server",
    ],
    command_lines: [
        b"kube-scheduler\n--config\n/a\n--leader-elect\n-v2\n--\n--bind_address=::1",
        b"--feature-gates=A=true, B=false\n--feature-gates\nA=false\n--profiling=false",
    ],
    pod_logs: [
        b'T stderr F E0101 10:00:00.1  1 run.go:72] "command failed" err="no \\"x\\""\n',
        b'{"log":"F0101 10:00:00.1 1 a.go:1] Error: bad\\n"}\nT stdout P panic: \nT stdout F\n',
        b'"command failed" err=<\n\tone\n >\nlevel=fatal scheduler exited: leaderelection lost\n',
    ],
}
