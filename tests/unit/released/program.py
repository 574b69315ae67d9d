"""A program written against the Python names of commit 632ee57: program.py SAMPLES SCRATCH

It prints what it saw. Never bring it up to date: that release must be able to run it.
"""

import json
import shutil
import sys
import threading
from dataclasses import replace
from pathlib import Path

from schedpatch.agent.logbook import Logbook
from schedpatch.wiring.embedded import EmbeddedScheduler, Server
from schedpatch.wiring.generated_pod import GeneratedPod, Generator
from schedpatch.wiring.server_settings import ServerSettings
from schedpatch.wiring.service_supervisor import supervisor_for
from schedpatch.wiring.static_pod import Site, StaticPod

import distros
from distros import kubeadm
from schedpatch.agent import memory
from schedpatch.agent.inputs import Input
from schedpatch.agent.loop import Loop
from schedpatch.agent.monitoring import Monitor
from schedpatch.cli import diff, nodeless, output, progress
from schedpatch.cli.options import parse_version
from schedpatch.config import documents
from schedpatch.config.compose import compose
from schedpatch.config.presets import catalog
from schedpatch.config.validate import validate
from schedpatch.host.clock import deferred_signals
from schedpatch.host.root import open_host
from schedpatch.model import CONFIG_FILE, Base, Refused, SchedpatchError, Source, Target, errors_in
from schedpatch.operations import doctor, history, prestart, render, requests, road, status
from schedpatch.operations.patch_options import PatchOptions
from schedpatch.operations.session import Session
from schedpatch.store.revisions import Store
from schedpatch.verify.health import endpoint
from schedpatch.wiring import formats, kubelet, server_binary, services, unit_file
from schedpatch.wiring.protocol import Distro, Sighting, not_control_plane

SAMPLES, SCRATCH = map(Path, sys.argv[1:])
VERSION = parse_version("1.33.5")


def site(name, manifest):
    return Site(name, (manifest,), manifest, f"/etc/{name}", lasting="It lasts.", admin_kubeconfigs=())


def survey_pod(host):
    found = kubelet.settings(host)
    found = replace(found, manifests=kubelet.USUAL_MANIFESTS, manifests_source=found.manifests_source)
    manifest = f"{found.manifests}/kube-scheduler.yaml"
    if not host.is_file(manifest):
        return Sighting(
            "pod", tuple(host.entries("/etc")), host.live, not_control_plane("a worker"), faint=True
        )
    return Sighting(
        "pod", (manifest,), False, lambda hints: StaticPod(host, site("pod", manifest), found, hints)
    )


def survey_embedded(host):
    (service,) = services.matching(host, "k3s*")
    settings = ServerSettings.read(host, "k3s", service)
    assert settings.is_server and not settings.enabled("rootless") and not settings.value("server")
    assert callable(supervisor_for(host, settings).stopped)
    assert unit_file.assignments(host.text("/etc/os-release")) == {}
    evidence = (settings.service.file, service.name, service.init, *settings.invocation[:2], *settings.files)
    flags = {"kubeconfig": f"{settings.data_dir}/server/cred/scheduler.kubeconfig"}

    def wire(hints):
        version = server_binary.version(host, settings) or hints.version
        return EmbeddedScheduler(host, Server(settings, evidence, version, flags, "drop-in"), hints)

    return Sighting(distro="embedded", evidence=evidence, running=False, wire=wire)


def survey_generated(host):
    settings = ServerSettings.read(host, "rke2", services.unit(host, "rke2-server"))
    where = site("generated", f"{settings.data_dir}/agent/pod-manifests/kube-scheduler.yaml")
    where = replace(where, admin_kubeconfigs=settings.admin_kubeconfigs, tool_folders=("/opt/bin",))
    found = kubelet.settings(host)
    found = replace(found, runtime_endpoint=found.runtime_endpoint or "unix:///run/mine.sock")
    server = Generator(settings, {"kubeconfig": f"{settings.data_dir}/server/cred/scheduler.kubeconfig"})
    return Sighting("generated", (), False, lambda hints: GeneratedPod(host, where, found, server, hints))


def own_format(target, patches):
    rendering = compose(target, Base(), patches)
    formats.require_expressible(rendering, "my settings", flags=True, files=True)
    needs = replace(rendering.needs, image=None, cluster_dns=False)
    settings = {
        "minor": target.version.minor,
        "config": formats.config_of(rendering, "mine"),
        "flags": formats.flags_of(rendering),
        "mounts": list(needs.files),
        "files": list(rendering.files),
        "urls": [extender["urlPrefix"] for extender in rendering.extenders],
    }
    return documents.dump(settings), rendering


POD = Distro(
    names=("pod",),
    survey=survey_pod,
    target=lambda version: Target(version, "/etc/pod", kubeconfig="/etc/pod/kubeconfig"),
    formats={"mine": own_format},
)


def session_on(sample, known, version=None):
    root = shutil.copytree(SAMPLES / sample, SCRATCH / f"{sample}-{known[0].names[0]}")
    choices = {"method": None, "timeout": None, "force": False, "node_name": None, "uses_cluster": False}
    return Session(open_host(root, offline=True), known, None, version, **choices)


def codes(findings):
    return [[each.severity, each.code, each.where, each.forceable] for each in findings]


def describe(change):
    return {
        "node": [change.node.distro, str(change.node.version), change.node.lasting],
        "patches": [patch.name for patch in change.plan.goal.patches],
        "installed": [change.state.needs is not None, change.plan.goal.needs is not None],
        "restarts": change.plan.restart and change.wiring.supervisor.restarts,
        "edits": [[edit.path, edit.before is None, edit.after is None] for edit in change.plan.edits],
        "outcome": [change.needed, change.verified, change.restarted, output.recovered(change.findings)],
        "revision": change.revision and change.revision.number,
        "gaps": change.gaps,
        "findings": codes(change.findings),
    }


def standing(now):
    return {
        "distro": now.wiring.node.distro,
        "revision": [now.revision.number, bool(now.revision.time)],
        "patches": [[each.name, each.owner, each.origin] for each in now.state.patches],
        "facts": [now.state.held, now.in_sync, now.healthy, now.pid, now.loaded, now.leader, now.in_effect],
        "members": now.members,
        "findings": codes(now.findings),
    }


def life_of(session):
    steps, warned = [], []
    session.progress = steps.append
    node = session.detect(Store(session.host, skip_damaged=True).state()).node
    yield [node.distro, node.image, node.method, node.wiring_files, node.wired, node.evidence]
    yield [node.own_flags, node.flags, f"{node.config_dir}/{CONFIG_FILE}", endpoint(node)[0]]

    given = PatchOptions(extender=["csi"]).read()
    request = requests.apply(given.patches, given.by_stem)
    planned = road.preview(session, request)
    yield describe(planned)
    yield diff.of(planned.plan.edits[0]).splitlines()
    with deferred_signals() as session.stop:
        yield describe(road.travel(session, request, warned.append))
    yield [bool(steps), len(warned), codes(given.findings)]
    yield describe(
        road.travel(session, requests.apply(PatchOptions(scoring=["most-allocated"]).read().patches))
    )
    yield standing(status.of_node(session))
    found, findings = doctor.examine(session)
    yield [found.distro, codes(findings), codes(prestart.prepare(session))]

    store = session.store
    yield describe(road.travel(session, requests.rollback(lambda: history.previous(store))))
    yield describe(road.travel(session, requests.rollback(lambda: history.numbered(store, 2))))
    yield describe(road.travel(session, requests.uninstall([]), warn=None))
    yield [sorted(store.numbers()), road.recover(session, store)]
    for each in store.newest_first():
        patches, files = (
            [patch.name for patch in each.state.patches],
            sorted(edit.path for edit in each.edits),
        )
        yield [each.number, each.command, each.outcome, each.verified, each.failure, patches, files]


def agent_on(session):
    class Stopping(Logbook):
        def info(self, event, **fields):
            super().info(event, **fields)
            if event == "in sync":
                session.stop.set()

    with memory.without("colorama"):
        log = Stopping(progress.logger(as_json=True))
    session.stop, session.progress = threading.Event(), log.info
    Loop(session, Input(PatchOptions(extender=["csi"]), None), Monitor(), log).run()
    memory.give_back()
    return standing(status.of_node(session))


def refusal_on(session):
    try:
        road.preview(session, requests.repair())
    except SchedpatchError as error:
        return [isinstance(error, Refused), error.exit_code, str(error), codes(errors_in(error.findings))]


def without_a_node():
    patches = PatchOptions(extender=["csi"]).read().patches
    for known, name, form in ((distros.ALL, None, "config"), ([POD], "pod", "mine")):
        text, findings = render.render(known, patches, VERSION, name, form)
        yield [text.splitlines(), codes(findings)]
    yield codes(validate(Source("mine", "kind: Policy\n"), VERSION, image=None, read=lambda path: None))
    yield next(sorted(vars(preset)) for preset in catalog() if preset.name == "csi")


seen = {
    "kubeadm": list(life_of(session_on("kubeadm-1.34", distros.ALL))),
    "pod": list(life_of(session_on("kubespray", [POD]))),
    "embedded": list(life_of(session_on("k3s", [Distro(("embedded",), survey_embedded)], VERSION))),
    "generated": list(life_of(session_on("rke2", [Distro(("generated",), survey_generated)]))),
    "agent": agent_on(session_on("kops", distros.ALL)),
    "worker": refusal_on(session_on("k3s-agent", [POD])),
    "nodeless": list(without_a_node()),
}
host = open_host(SAMPLES / "kubeadm-1.34", offline=True)
seen["survey"] = [kubeadm.survey(host).distro, kubeadm.DISTRO.survey(host).evidence]
(SCRATCH / "config.yaml").write_text("\n".join(seen["nodeless"][0][0]).replace("/etc/kubernetes/", ""))
(SCRATCH / "scheduler.conf").write_bytes(host.read("/etc/kubernetes/scheduler.conf"))
nodeless.validate(str(SCRATCH / "config.yaml"), "1.33", None, True)
for part, facts in seen.items():
    for fact in facts if isinstance(facts, list) else [facts]:
        print(part, json.dumps(fact))
