"""The Python API: what it returns and raises, and that it is fit to call from another program."""

import base64
import dataclasses
import json
import logging
import pickle
import re
import signal
import threading
import traceback
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import schedpatch
from schedpatch import Patches
from schedpatch.host.root import Host
from schedpatch.host.secrets import MASK
from schedpatch.store import lock
from tests.support import samples
from tests.support.samples import CONFIG, MANIFEST, STATE

REMEDY_DATA = ("commands", "correction", "needs_root")
CSI = Patches(extender="csi")
PAGE = Path(__file__).parents[2] / "docs/reference/python-api.md"
CERTIFICATE, KEY = (
    base64.b64encode(f"-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n".encode()).decode()
    for kind in ("CERTIFICATE", "PRIVATE KEY")
)
TLS = {"insecure": True, "certData": CERTIFICATE, "keyData": KEY}
SECRET = Patches(
    scheduler_arg="master=https://user:hunter2@127.0.0.1:6443",
    config={"tls": {"extenders": [{"urlPrefix": "https://[::1]", "filterVerb": "filter", "tlsConfig": TLS}]}},
)


@pytest.fixture
def node(sample):
    return sample("kubeadm-1.34")


@pytest.fixture
def on(node):
    return {"root": node.root, "offline": True}


def as_json(result):
    def camel(pairs):
        return {
            re.sub("_(.)", lambda match: match[1].upper(), key): value
            for key, value in pairs
            if key not in REMEDY_DATA
        }

    return json.loads(json.dumps({"schemaVersion": 1} | dataclasses.asdict(result, dict_factory=camel)))


def codes(outcome):
    return [finding.code for finding in outcome.findings]


def test_a_node_is_planned_patched_rolled_back_and_restored(node, on):
    stock = node.snapshot(state=True)
    planned = schedpatch.plan(CSI, **on)
    assert (planned.would_change, planned.changed, planned.kube_version) == (True, False, "1.34.0")
    assert [(edit.path, edit.action) for edit in planned.edits] == [(CONFIG, "create"), (MANIFEST, "change")]
    assert node.snapshot(state=True) == stock

    applied = schedpatch.apply(CSI, **on)
    assert (applied.changed, applied.revision, applied.edits) == (True, 1, planned.edits)
    assert (applied.restarted, applied.verified, len(applied.unverified)) == (False, False, 1)
    assert "http://127.0.0.1:8889" in node.read(CONFIG)
    again = schedpatch.apply(CSI, **on)
    assert (again.changed, again.revision, again.edits) == (False, None, [])

    assert schedpatch.apply(Patches(scoring="most-allocated"), **on).patches == ["csi", "scoring"]
    assert schedpatch.rollback(**on).patches == ["csi"]
    assert schedpatch.rollback(2, **on).patches == ["csi", "scoring"]
    assert schedpatch.uninstall("csi", **on).patches == ["scoring"]
    assert schedpatch.uninstall(**on).patches == []
    assert node.read(MANIFEST).encode() == stock[MANIFEST][1]


def test_drift_is_a_finding_and_a_bare_apply_repairs_it(node, on):
    stock = node.read(MANIFEST)
    schedpatch.apply(CSI, **on)
    node.write(MANIFEST, stock)
    drifted = schedpatch.status(**on)
    assert (drifted.ok, drifted.in_sync, drifted.findings[0].where) == (False, False, MANIFEST)
    assert schedpatch.apply(**on).changed
    assert schedpatch.status(**on).ok


@pytest.mark.parametrize("name", ["kubeadm-1.17", "kops", "rke2", "k3s"])
def test_results_are_the_command_lines_json(sample, name):
    ours, theirs = sample(name), sample(name)
    on = {"root": ours.root, "offline": True, "kube_version": "1.33.5" if name == "k3s" else None}
    for command, arguments, words in [
        ("plan", [CSI], "--extender csi"),
        ("apply", [CSI], "--extender csi"),
        (
            "apply",
            [Patches(extender="gpushare", scheduler_arg="v=3")],
            "--extender gpushare --scheduler-arg v=3",
        ),
        ("status", [], ""),
        ("detect", [], ""),
        ("doctor", [], ""),
        ("show", [], ""),
        ("show", ["csi"], "csi"),
        ("diff", [], ""),
        ("adopt", [], ""),
        ("rollback", [], ""),
        ("uninstall", ["csi"], "csi"),
    ]:
        result = getattr(schedpatch, command)(*arguments, **on)
        same_time = {"revisionTime": None}
        assert as_json(result) | same_time == theirs.run(command, *words.split(), "--json").json | same_time
        assert ours.snapshot() == theirs.snapshot()


def test_render_and_validate_say_what_the_commands_say(tmp_path):
    rendered = schedpatch.render(CSI, kube_version="1.34", distro="kops", format="kops")
    words = "render --extender csi --kube-version 1.34 --distro kops --format kops"
    assert rendered.text == samples.schedpatch(*words.split()).stdout

    file = tmp_path / "config.yaml"
    file.write_text("apiVersion: kubescheduler.config.k8s.io/v1beta1\nkind: KubeSchedulerConfiguration\n")
    verdict = schedpatch.validate(file, kube_version="1.34")
    run = samples.schedpatch("validate", file, "--kube-version", "1.34", "--json", status=1)
    assert (verdict.valid, as_json(verdict)) == (False, run.json)


def test_patches_are_one_value_or_several_and_a_file_text_or_data(tmp_path):
    file = tmp_path / "tuning.yaml"
    file.write_text("parallelism: 8\n")
    spellings = [
        Patches(extender="csi", file=file),
        Patches(extender=["csi"], file=[str(file)]),
        Patches(extender=("csi",), config={"tuning": "parallelism: 8"}),
        Patches(extender="csi", config={"tuning": {"parallelism": 8}}),
    ]
    (text,) = {schedpatch.render(each, kube_version="1.34").text for each in spellings}
    assert "parallelism: 8\n" in text
    assert "urlPrefix: http://127.0.0.1:8889\n" in text


@pytest.mark.parametrize(
    ("call", "code"),
    [
        (lambda on: schedpatch.apply(Patches(config={"a": {"paralelism": 8}}), **on), "unknown-field"),
        (lambda on: schedpatch.apply(Patches(file=on["root"] / "absent.yaml"), **on), "unreadable"),
        (lambda on: schedpatch.apply(CSI, timeout=0, **on), "bad-value"),
        (lambda on: schedpatch.plan(CSI, kube_version="4.16", **on), "bad-version"),
        (lambda on: schedpatch.rollback(7, **on), "no-such-revision"),
        (lambda on: schedpatch.uninstall("csi", **on), "no-such-patch"),
        (lambda on: schedpatch.status(distro="k3s", **on), "no-distro"),
        (lambda on: schedpatch.status(root=on["root"] / "absent", offline=True), "bad-root"),
        (lambda on: schedpatch.render(CSI, kube_version="1.34", distro="mine"), "bad-distro"),
        (lambda on: schedpatch.validate(on["root"] / "absent.yaml", kube_version="1.34"), "unreadable"),
    ],
)
def test_bad_input_is_refused_with_nothing_changed(node, on, call, code):
    before = node.snapshot(state=True)
    with pytest.raises(schedpatch.Refused) as raised:
        call(on)
    assert (codes(raised.value), raised.value.exit_code) == ([code], 2)
    assert raised.value.findings[0].message in str(raised.value)
    assert node.snapshot(state=True) == before


def parameters_of(function):
    hints = typing.get_type_hints(function)
    for options in typing.get_args(hints.pop("options", None)):
        hints |= typing.get_type_hints(options)
    return sorted(hints.keys() - {"return", "names"})


CALLS = [name for name in schedpatch.__all__ if name.islower()]
WRONG = [object(), b"csi", ["csi", 3], 1.5j, "a\0b", {"a": 3}]


@pytest.mark.parametrize("name", [*CALLS, "Patches"])
def test_a_wrong_argument_is_refused_whichever_it_is(node, on, name):
    before, function = node.snapshot(state=True), getattr(schedpatch, name)
    usual = {
        "validate": {"file": "a.yaml", "kube_version": "1.34"},
        "explain": on | {"pod": "db-0"},
        "Patches": {},
        "presets": {},
        "rescue": {},
        "wait": {},
    }.get(name, on)
    for parameter in parameters_of(function):
        for value in WRONG:
            with pytest.raises(schedpatch.Refused, match=f"^{name}: {parameter} cannot be this"):
                function(**usual | {parameter: value})
    with pytest.raises(schedpatch.Refused, match=f"^{name}: takes no starting"):
        function(**usual, starting=True)
    with pytest.raises(schedpatch.Refused, match=f"^{name}: "):
        function(None, None, None, **usual)
    assert node.snapshot(state=True) == before


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"validate"}))
def test_none_is_the_same_as_leaving_an_argument_out(sample, name):
    def outcome(**arguments):
        on = {"root": sample("kubeadm-1.34").root} | ({} if name == "presets" else {"offline": True})
        try:
            return function(**arguments | on)
        except schedpatch.Refused as refused:
            return refused.findings

    function = getattr(schedpatch, name)
    assert outcome(**dict.fromkeys(parameters_of(function))) == outcome()


def test_no_root_is_this_machines():
    assert "csi" in [each.name for each in schedpatch.presets(root=None).presets]
    assert "8889" in schedpatch.render(CSI, kube_version="1.34", root=None).text
    with pytest.raises(schedpatch.Refused, match="needs a scheduler to run"):
        schedpatch.simulate(snapshot="cluster.json", root=None)


def test_a_config_that_is_not_plain_data_is_refused():
    with pytest.raises(schedpatch.Refused, match="config mine: cannot write a set"):
        schedpatch.render(Patches(config={"mine": {"profiles": {1}}}), kube_version="1.34")


def test_a_remedy_holds_the_callers_patches_and_version(sample):
    on = {"root": sample("kubeadm-1.34").root, "offline": True, "distro": "k3s", "kube_version": "1.33"}
    with pytest.raises(schedpatch.Refused) as raised:
        schedpatch.apply(CSI, **on)
    advised = "`schedpatch render --extender csi --kube-version 1.33`"
    assert advised in raised.value.findings[0].remedy


def test_findings_are_told_before_anything_is_written(node, on):
    told = []
    schedpatch.apply(
        Patches(scoring="pack"),
        on_findings=lambda found: told.append((found, node.path(CONFIG).exists())),
        **on,
    )
    assert [([each.code for each in found], written) for found, written in told] == [(["packing"], False)]


def test_history_lists_the_revisions_oldest_first(on):
    schedpatch.apply(CSI, **on)
    schedpatch.uninstall(**on)
    listed = [(each.number, each.command, each.patches) for each in schedpatch.history(**on).revisions]
    assert listed == [(1, "apply", ["csi"]), (2, "uninstall", [])]


def test_another_run_is_a_reason_to_try_later(node, on):
    with lock.hold(Host(node.root, live=False)), pytest.raises(schedpatch.NotYet) as raised:
        schedpatch.apply(CSI, **on)
    assert codes(raised.value) == ["locked"]


def test_a_stop_that_is_already_set_changes_nothing(node, on):
    before, stop = node.snapshot(state=True), threading.Event()
    stop.set()
    with pytest.raises(schedpatch.Refused) as raised:
        schedpatch.apply(CSI, stop=stop, **on)
    assert codes(raised.value) == ["interrupted"]
    assert node.snapshot(state=True) == before


def test_a_stop_during_the_writes_rolls_back(node, on, caplog):
    before, stop = node.snapshot(), threading.Event()

    def stop_at_the_manifest(record):
        if "write" in record.getMessage() and str(node.path(MANIFEST)) in record.getMessage():
            stop.set()
        return True

    caplog.set_level(logging.DEBUG, "schedpatch")
    with caplog.filtering(stop_at_the_manifest), pytest.raises(schedpatch.RolledBack) as raised:
        schedpatch.apply(CSI, stop=stop, **on)
    assert raised.value.exit_code == 3
    assert node.snapshot() == before


def test_secrets_reach_the_node_and_a_rendering_but_no_result_or_log(node, on, caplog):
    caplog.set_level(logging.DEBUG, "schedpatch")
    results = [schedpatch.plan(SECRET, **on), schedpatch.apply(SECRET, **on), schedpatch.status(**on)]
    written = node.read(CONFIG) + node.read(MANIFEST)
    results.append(schedpatch.uninstall(**on))
    rendered = schedpatch.render(SECRET, kube_version="1.34")
    assert KEY in rendered.text
    for secret in ("hunter2", KEY):
        assert secret in written
        assert secret not in repr([results, rendered.findings]) + caplog.text
    assert MASK in results[0].edits[0].diff


def test_an_error_holds_no_secret_in_its_findings_or_its_traceback(on):
    patches = Patches(config={"bad": {"https://user:hunter2@example.test": 1}})
    with pytest.raises(schedpatch.Refused) as raised:
        schedpatch.apply(patches, **on)
    shown = "".join(traceback.format_exception(raised.value)) + repr(raised.value.findings)
    assert f"user:{MASK}@" in shown
    assert "hunter2" not in shown


def test_threads_patch_their_own_nodes_and_leave_signals_alone(sample):
    nodes = [sample(name) for name in ("kubeadm-1.34", "kubespray", "kops", "rke2")]
    handlers = [signal.getsignal(number) for number in signal.Signals]
    with ThreadPoolExecutor(len(nodes)) as pool:
        results = list(pool.map(lambda node: schedpatch.apply(CSI, root=node.root, offline=True), nodes))
    assert [result.distro for result in results] == ["kubeadm", "kubespray", "kops", "rke2"]
    assert all(node.run("status", "--json").json["inSync"] for node in nodes)
    assert [signal.getsignal(number) for number in signal.Signals] == handlers


def test_it_prints_nothing_and_logs_each_step(on, capfd, caplog):
    caplog.set_level(logging.DEBUG, "schedpatch")
    assert schedpatch.apply(Patches(extender="gpushare"), **on).findings
    schedpatch.status(**on)
    with pytest.raises(schedpatch.Refused):
        schedpatch.rollback(7, **on)
    assert capfd.readouterr() == ("", "")
    assert {(record.name, record.levelname) for record in caplog.records} == {("schedpatch", "DEBUG")}
    assert {message.split()[0] for message in caplog.messages} >= {"phase", "read", "write"}


def test_progress_is_told_of_a_slow_step(node, on):
    """Offline, the only one is finishing an uninstall that died."""
    schedpatch.apply(CSI, **on)
    schedpatch.uninstall(**on)
    node.replace(f"{STATE}/revisions/2/revision.json", '"outcome": "kept"', '"outcome": "pending"')
    steps = []
    assert "recovered" in codes(schedpatch.uninstall(progress=steps.append, **on))
    assert steps == ["Finishing an earlier uninstall"]


@pytest.mark.parametrize("name", schedpatch.__all__)
def test_the_manual_names_every_function_option_field_and_error(name):
    value, words = getattr(schedpatch, name), set(re.findall(r"\w+", " ".join(quoted_in_the_manual())))
    hints = typing.get_type_hints(value)
    hints.pop("return", None)
    if options := hints.pop("options", None):
        hints |= typing.get_type_hints(*typing.get_args(options))
    if dataclasses.is_dataclass(value) and value is not Patches:  # A result's fields are the JSON's.
        in_json = re.findall(r"`(\w+)`", PAGE.with_name("commands.md").read_text())
        words |= {re.sub("[A-Z]", lambda match: f"_{match[0].lower()}", each) for each in in_json}
    assert {name, *hints} <= words


def test_the_manuals_example_runs(node):
    example = re.search(r"```python\n(.+?)```", PAGE.read_text(), re.DOTALL)[1]
    exec(example, names := {})
    assert names["ensure"](root=node.root, offline=True, check_mode=True)["changed"]
    assert not node.path(CONFIG).exists()
    assert [names["ensure"](root=node.root, offline=True)["changed"] for _ in range(2)] == [True, False]
    assert names["ensure"](root=node.root, offline=True, distro="k3s")["failed"]


def quoted_in_the_manual():
    return re.findall(r"`([^`\n]+)`", PAGE.read_text())


def test_none_counts_as_left_out(on):
    patches = Patches(extender="csi", image=None, config=None)
    assert schedpatch.apply(patches, **on, stop=None, progress=None, force=None).changed


def test_a_version_given_as_a_number_is_refused():
    with pytest.raises(schedpatch.Refused, match="kube_version cannot be this float"):
        schedpatch.render(CSI, kube_version=1.30)


def test_an_error_can_cross_to_another_process_and_holds_nothing_unmasked(on):
    with pytest.raises(schedpatch.Refused) as caught:
        schedpatch.apply(Patches(scoring="https://user:hunter2@example.com"), **on)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), copy.findings) == (type(caught.value), caught.value.findings)
    assert caught.value.__context__ is None


def test_patches_made_from_a_generator_can_be_planned_and_then_applied(on):
    patches = Patches(extender=(name for name in ["csi"]))
    assert schedpatch.plan(patches, **on).patches == schedpatch.apply(patches, **on).patches == ["csi"]
