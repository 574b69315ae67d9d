"""A kubeadm node as people and vendors' installers leave it. Each has the effect of the vendor's script."""

import json

import yaml

from tests.support.samples import MANIFEST


def _head(api="v1"):
    return {
        "apiVersion": f"kubescheduler.config.k8s.io/{api}",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": "/etc/kubernetes/scheduler.conf"},
    }


def _wire(node, flag, mounts, **spec):
    """`mounts` has the node's path for each in the pod."""
    pod = yaml.safe_load(node.read(MANIFEST))
    container = pod["spec"]["containers"][0]
    container["command"].insert(1, flag)
    for index, (path, source) in enumerate(mounts.items()):
        container["volumeMounts"].append({"name": f"vendor-{index}", "mountPath": path, "readOnly": True})
        pod["spec"]["volumes"].append({"name": f"vendor-{index}", "hostPath": {"path": source}})
    pod["spec"] |= spec
    node.write(MANIFEST, yaml.safe_dump(pod))


def _with_policy(node, policy, **spec):
    path = "/etc/kubernetes/scheduler-policy-config.json"
    node.write(path, json.dumps({"kind": "Policy", "apiVersion": "v1", **policy}, indent=2))
    _wire(node, f"--policy-config-file={path}", {path: path}, **spec)


def by_hand(node, api="v1"):
    """Two extenders whose order is not that of their names, and settings of both kinds."""
    path, fit = "/etc/kubernetes/mine.yaml", {"scoringStrategy": {"type": "MostAllocated"}}
    config = {
        "leaderElection": {"leaderElect": True, "leaseDuration": "20s"},
        "percentageOfNodesToScore": 40,
        "profiles": [
            {
                "schedulerName": "default-scheduler",
                "pluginConfig": [{"name": "NodeResourcesFit", "args": fit}],
            },
            {"schedulerName": "batch"},
        ],
        "extenders": [
            {"urlPrefix": f"http://127.0.0.1:8889/{name}", "filterVerb": "filter", "ignorable": True}
            for name in ("zones", "racks")
        ],
    }
    node.write(path, yaml.safe_dump(_head(api) | config))
    _wire(node, f"--config={path}", {path: path})


def dell(node, api="v1"):
    """It mounts a config for every version, from a folder inside that of the manifests."""
    extender = {"urlPrefix": "http://127.0.0.1:8889", "filterVerb": "filter", "prioritizeVerb": "prioritize"}
    extender |= {"weight": 1, "nodeCacheCapable": False, "ignorable": True, "httpTimeout": "15s"}
    paths = [f"/etc/kubernetes/manifests/scheduler/config-{minor}.yaml" for minor in (19, 23, 29)]
    for path in paths:
        node.write(path, yaml.safe_dump(_head(api) | {"extenders": [extender]}))
    _wire(node, f"--config={paths[-1]}", {path: path for path in paths})


def open_local(node):
    extender = {"urlPrefix": "http://open-local-scheduler-extender.kube-system:23000/scheduler"}
    extender |= {
        "filterVerb": "predicates",
        "prioritizeVerb": "priorities",
        "preemptVerb": "",
        "bindVerb": "",
    }
    extender |= {"weight": 10, "enableHttps": False, "nodeCacheCapable": True, "ignorable": True}
    policy = {"extenders": [extender], "hardPodAffinitySymmetricWeight": 10}
    _with_policy(node, policy, dnsPolicy="ClusterFirstWithHostNet")


def gpushare(node):
    """It puts the node's own address in place of 127.0.0.1."""
    extender = {"urlPrefix": "http://10.0.0.5:32766/gpushare-scheduler", "filterVerb": "filter"}
    extender |= {"bindVerb": "bind", "enableHttps": False, "nodeCacheCapable": True, "ignorable": False}
    extender["managedResources"] = [{"name": "aliyun.com/gpu-mem", "ignoredByScheduler": False}]
    _with_policy(node, {"extenders": [extender]})


def intel(node, api="v1", certificate="certificate", key="key"):
    """The scheduler sees the client certificate under another path than the node's."""
    path = "/etc/kubernetes/scheduler-config.yaml"
    extender = {"urlPrefix": "https://tas-service.default.svc.cluster.local:9001", "enableHTTPS": True}
    extender |= {"filterVerb": "scheduler/filter", "prioritizeVerb": "scheduler/prioritize", "weight": 1}
    extender["managedResources"] = [{"name": "telemetry/scheduling", "ignoredByScheduler": True}]
    extender["tlsConfig"] = {"certFile": "/host/certs/client.crt", "keyFile": "/host/certs/client.key"}
    node.write("/etc/certs/client.crt", certificate)
    node.write("/etc/certs/client.key", key)
    node.write(path, yaml.safe_dump(_head(api) | {"extenders": [extender | {"ignorable": True}]}))
    _wire(
        node,
        f"--config={path}",
        {path: path, "/host/certs": "/etc/certs"},
        dnsPolicy="ClusterFirstWithHostNet",
    )
