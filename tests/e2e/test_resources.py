"""SchedulerPatches on three real nodes, under the chart's own RBAC. The tests run in order."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab import SCHEDULER_MANIFEST, images, wait_until
from tests.lab.forwarding import route_service
from tests.lab.kubeadm import LAB_KUBECONFIG
from tests.lab.sandbox import CHECKOUT
from tests.support import charts, resources
from tests.support.live import schedpatch
from tests.support.outages import reports
from tests.support.samples import CONFIG

SYNC_FREQUENCY = "3s"
NAMESPACE = "--namespace=kube-system"
AGENTS = "--selector=app.kubernetes.io/component=agent"
API_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"
WANTS_STORAGE = {
    "containers": [
        {"name": "pause", "image": images.PAUSE_IMAGE, "resources": {"limits": {"acme.example/storage": 1}}}
    ]
}
BINDS_GPUS = {"bindVerb": "bind", "managedResources": [{"name": "vendor.example/gpu"}]}
BINDER = {"extender": {"url": "http://127.0.0.1:8889/binder", "settings": BINDS_GPUS}}
MANDATORY = {"extender": {"url": "http://127.0.0.1:8890", "settings": {"ignorable": False}}}


@pytest.fixture(scope="module")
def cluster(cluster):
    """With the chart, which the group's first file has installed unless this one runs alone."""
    if not cluster.first.exists(charts.ARCHIVE):
        cluster.on_each(lambda node: node.load_schedpatch_image(charts.IMAGE))
        charts.put_archive(cluster.first)
        cluster.helm("install", "schedpatch", charts.ARCHIVE, NAMESPACE, "--set=restartIntervalSeconds=1")
    cluster.first.put(CHECKOUT / "examples/vendor-chart", "/root/vendor-chart")
    await_patches(cluster)
    return cluster


@pytest.fixture(autouse=True)
def logs_on_failure(cluster):
    """pytest shows what a fixture prints only for a test that failed."""
    yield
    for node in cluster.nodes:
        print(node.run("tail -n 40 /var/log/pods/*_schedpatch-*/*/*.log", check=False).stdout)


def manifests(cluster):
    return [node.read(SCHEDULER_MANIFEST) for node in cluster.nodes]


def schedulers(cluster):
    return [node.scheduler_pid() for node in cluster.nodes]


def await_patches(cluster, *names):
    def everywhere():
        states = [(each["condition"] != "changing", each["patches"]) for each in reports(cluster)]
        return states == [(True, list(names))] * 3

    wait_until(everywhere, f"every node to report {names}", 300, interval=1)


def restarts(cluster):
    return len(resources.events(cluster, "SchedulerPatched"))


def upgrade(cluster, *options, **run):
    return cluster.helm(
        "upgrade",
        "schedpatch",
        charts.ARCHIVE,
        NAMESPACE,
        "--wait",
        "--set=restartIntervalSeconds=1",
        *options,
        timeout=400,
        **run,
    )


def from_a_laptop(cluster, *options):
    """As a user who is not root, and has nothing but a kubeconfig."""
    cluster.first.run(f"install -D --owner=nobody {LAB_KUBECONFIG} /home/user/.kube/config")
    user = ["setpriv", "--reuid=nobody", "env", "--chdir=/", "--unset=KUBECONFIG", "HOME=/home/user"]
    return cluster.first.run([*user, "schedpatch", "status", "--cluster", *options], check=False)


def logged(node, code):
    return int(node.run(f"cat /var/log/pods/*_schedpatch-*/agent/*.log | grep -c {code}", check=False).stdout)


def test_helm_waits_for_the_patches_and_fails_when_they_are_refused(cluster):
    refused = upgrade(cluster, "--set=schedulerArgs={no-such-flag=1}", "--timeout=20s", check=False)
    assert refused.returncode and "context deadline exceeded" in refused.stderr
    told = wait_until(lambda: resources.events(cluster, "SchedulerChangeRefused"), "an event")
    assert "--no-such-flag" in told[0]["message"]
    waiting = ("logs", NAMESPACE, "deployment/schedpatch-wait", "--container=wait")
    wait_until(lambda: "--no-such-flag" in cluster.kubectl(*waiting, check=False).stdout, "the reason")
    status = from_a_laptop(cluster)
    assert status.returncode == 1 and "refuses the patches that it is given" in status.stdout

    upgrade(cluster, "--reset-values")
    assert manifests(cluster) == cluster.stock


def test_a_vendors_chart_from_install_to_uninstall(cluster):
    def route():
        address = cluster.kubectl(
            "get", "-nacme", "service/acme-extender", "-ojsonpath={.spec.clusterIP}"
        ).stdout
        cluster.on_each(lambda node: route_service(node, address, 443, f"{cluster.first.address}:8443"))
        return address

    def is_placed_through_it():
        pod = cluster.bind_pod(spec=WANTS_STORAGE)
        return pod in cluster.kubectl("logs", "-nacme", "deployment/acme-extender").stdout

    values = {
        "image": charts.IMAGE,
        "hostNetwork": True,
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/hostname": cluster.first.name},
    }
    chart = ("acme", "/root/vendor-chart", "--namespace=acme", "--values=-")
    with ThreadPoolExecutor() as pool:
        options = ("--create-namespace", "--wait")
        installing = pool.submit(cluster.helm, "install", *chart, *options, input=json.dumps(values))
        cluster.kubectl("wait", "--for=create", "-nacme", "service/acme-extender", "--timeout=120s")
        first = route()
        installing.result()
    resources.wait(cluster, "acme-storage", timeout=0)

    assert is_placed_through_it()
    for node in cluster.nodes:
        assert f"urlPrefix: https://{first}:443/scheduler" in node.read(CONFIG)
        assert "serverName: acme-extender.acme.svc" in node.read(CONFIG)
        assert "dnsPolicy" not in node.read(SCHEDULER_MANIFEST)
    row = cluster.kubectl("get", "schedulerpatches").stdout.splitlines()[1]
    assert row.split()[:5] == ["acme-storage", "True", "True", "False", "Applied"]
    assert "cluster IP" in cluster.kubectl("explain", "schedulerpatch.spec.extender.service").stdout
    seen = json.loads(from_a_laptop(cluster, "--json", "--context=kubernetes-admin@kubernetes").stdout)
    assert (seen["ok"], seen["inEffect"], seen["resources"][0]["ready"]) == (True, True, True)

    before, port = schedulers(cluster), '{"spec": {"extender": {"service": {"port": %d}}}}'
    cluster.kubectl("patch", "schedulerpatch/acme-storage", "--type=merge", f"--patch={port % 4443}")
    resources.wait_for_states(cluster, "acme-storage", *["Waiting"] * 3)
    assert is_placed_through_it() and schedulers(cluster) == before
    cluster.kubectl("patch", "schedulerpatch/acme-storage", "--type=merge", f"--patch={port % 443}")

    cluster.kubectl("delete", "-nacme", "service/acme-extender")
    cluster.helm("upgrade", *chart, "--no-hooks", input=json.dumps(values))
    second = route()
    assert second != first
    wait_until(lambda: all(f"//{second}:" in node.read(CONFIG) for node in cluster.nodes), "the address", 240)
    await_patches(cluster, "schedulerpatch/acme-storage")
    assert is_placed_through_it()

    cluster.helm("uninstall", "acme", "--namespace=acme")
    await_patches(cluster)
    assert manifests(cluster) == cluster.stock


@pytest.mark.parametrize("major", [3, 4])
def test_helm_fails_long_before_its_timeout_when_the_resource_is_refused(cluster, major):
    chart, release = f"/root/refused-{major}", f"refused-{major}"
    cluster.first.run(f"cp -r /root/vendor-chart {chart} && rm {chart}/templates/extender.yaml")
    resource = resources.HEAD | {
        "metadata": {"name": f"{release}-storage"},
        "spec": {"spread": [{"key": "no"}]},
    }
    cluster.first.write(f"{chart}/templates/schedulerpatch.yaml", json.dumps(resource))

    options = ("--set=hostNetwork=true", "--wait", "--timeout=1h")
    failed = cluster.helm("install", release, chart, *options, major=major, check=False)

    assert failed.returncode and "no node has the label no" in failed.stdout + failed.stderr
    cluster.helm("uninstall", release, major=major)


def test_two_vendors_and_a_mistyped_third_coexist_and_cost_one_restart(cluster):
    before, leader = restarts(cluster), cluster.leader()
    storage = {"extender": {"preset": "csi"}, "spread": [{"key": "kubernetes.io/os", "maxSkew": 2}]}
    resources.apply(cluster, binder=BINDER, mistyped={"spread": [{"key": "a b"}]}, storage=storage)

    for name in ("binder", "storage"):
        resources.wait(cluster, name)
    [said] = schedpatch(cluster.first, "plan", "--spread=a b", "--json", status=2).json["findings"]
    advice = said["remedy"].partition("\nThat is: ")[0]  # The rest is the command line's own command.
    refusal = resources.wait(cluster, "mistyped", "Accepted=False")
    assert f"spec.spread[0]: {said['message']}. {advice}" in refusal["message"]
    refused = [each["involvedObject"]["name"] for each in resources.events(cluster, "Refused")]
    assert [name for name in refused if not name.startswith("refused-")] == ["mistyped"]
    assert restarts(cluster) == before + 3
    last = max(resources.events(cluster, "SchedulerPatched"), key=lambda each: each["firstTimestamp"])
    assert last["involvedObject"]["name"] == leader.name
    assert cluster.bind_pod() in cluster.leader().extender_calls()
    cluster.kubectl("wait", NAMESPACE, "pods", AGENTS, "--for=condition=Ready", "--timeout=90s")


def test_of_two_binders_the_newer_names_the_older(cluster):
    before = schedulers(cluster)
    settings = BINDS_GPUS | {"managedResources": [{"name": "another.example/gpu"}]}
    resources.apply(
        cluster, another={"extender": {"url": "http://127.0.0.1:8889/other", "settings": settings}}
    )

    refusal = resources.wait(cluster, "another", "Accepted=False")
    assert refusal["reason"] == "TwoBinders" and "from SchedulerPatch binder" in refusal["message"]
    resources.wait_for_states(cluster, "another", *["Refused"] * 3)
    assert resources.wait(cluster, "binder", timeout=0) and schedulers(cluster) == before


def test_a_bad_edit_keeps_the_last_good_form(cluster):
    before = [node.read(CONFIG) for node in cluster.nodes], schedulers(cluster)
    resources.apply(cluster, storage={"extender": {"preset": "csi", "settings": {"weight": -1}}})
    assert "spec.extender.settings.weight" in resources.wait(cluster, "storage", "Accepted=False")["message"]
    resources.wait_for_states(cluster, "storage", *["Refused"] * 3)

    nowhere = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "nowhere", "operator": "Exists"}]}]}
    args = {"addedAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": nowhere}}
    profile = {"pluginConfig": [{"name": "NodeAffinity", "args": args}]}
    resources.apply(cluster, storage={"config": {"profiles": [profile]}})
    wait_until(
        lambda: "in a rehearsal" in resources.wait(cluster, "storage", "Stalled")["message"], "a rehearsal"
    )
    resources.wait_for_states(cluster, "storage", *["Refused"] * 3)

    assert ([node.read(CONFIG) for node in cluster.nodes], schedulers(cluster)) == before
    resources.apply(cluster, storage=resources.get(cluster, "storage")["status"]["lastGood"])
    resources.wait(cluster, "storage")
    assert schedulers(cluster) == before[1]


def test_a_resource_that_comes_before_its_extender_is_tried_again(cluster):
    resources.apply(cluster, early=MANDATORY)
    assert "does not answer" in resources.wait(cluster, "early", "Degraded")["message"]
    assert resources.wait(cluster, "early", "Accepted")
    cluster.bind_pod()

    cluster.on_each(lambda node: node.start_extender(8890))
    resources.wait(cluster, "early")
    assert cluster.bind_pod() in cluster.leader().extender_calls(8890)


def test_idle_agents_write_nothing(cluster):
    def versions():
        kinds = ("schedulerpatches", "configmap/schedpatch-status", "lease/schedpatch-rollout")
        query = "-ojsonpath={..metadata.resourceVersion}"
        return [cluster.kubectl("get", kind, NAMESPACE, query).stdout for kind in kinds]

    before = versions()
    for node in cluster.nodes:  # Each then makes a whole pass.
        passes = logged(node, "'change noticed'")
        node.run(["touch", CONFIG])
        wait_until(lambda node=node, passes=passes: logged(node, "'change noticed'") > passes, "a pass")
    time.sleep(3)
    assert versions() == before


@pytest.mark.parametrize("fault", ["forbidden", "down"])
def test_a_list_that_fails_removes_nothing(cluster, fault):
    before = [node.read(CONFIG) for node in cluster.nodes]
    unlisted = {node: logged(node, "resources-unlisted") for node in cluster.nodes}
    role = json.loads(cluster.kubectl("get", "clusterrole/schedpatch", "-ojson").stdout)

    def grant(rules):
        cluster.kubectl(
            "patch", "clusterrole/schedpatch", "--type=merge", f"--patch={json.dumps({'rules': rules})}"
        )

    if fault == "forbidden":
        grant([rule for rule in role["rules"] if rule["resources"] != ["schedulerpatches"]])
    else:
        cluster.first.run(["mv", API_MANIFEST, "/root"])
        wait_until(lambda: cluster.kubectl("get", "--raw=/readyz", check=False).returncode, "the API to stop")
    try:
        for node, count in unlisted.items():
            node.run(["touch", CONFIG])
            wait_until(
                lambda node=node, count=count: logged(node, "resources-unlisted") > count, "a failed list"
            )
        time.sleep(5)  # Two more tries.
        assert [node.read(CONFIG) for node in cluster.nodes] == before
    finally:
        if fault == "forbidden":
            grant(role["rules"])
        else:
            cluster.first.run(["mv", "/root/kube-apiserver.yaml", API_MANIFEST])
            wait_until(
                lambda: not cluster.kubectl("get", "--raw=/readyz", check=False).returncode, "the API", 180
            )

    resources.apply(cluster, **{fault: {"fillTo": 75}})  # They are watching again.
    resources.wait_for_states(cluster, fault, *["Refused"] * 3)
    assert [node.read(CONFIG) for node in cluster.nodes] == before


def test_uninstalling_schedpatch_takes_the_resources_patches_too(cluster):
    cluster.helm("uninstall", "schedpatch", NAMESPACE, timeout=400)

    assert manifests(cluster) == cluster.stock
    assert "not yet on" in resources.wait(cluster, "storage", "Ready=False", timeout=0)["message"]
    cluster.bind_pod()
