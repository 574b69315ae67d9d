"""Random nodes, volumes and pods, small enough that every filter often matters."""

from tests.support.clusters import HOST, ZONE, bound_volume, deployment, node, pod, using

APPS, ZONES, VOLUMES = ("red", "green", "blue"), ("a", "b", "c"), 5
REQUIRED, PREFERRED = (f"{kind}DuringSchedulingIgnoredDuringExecution" for kind in ("required", "preferred"))
FILTERS = {
    *("NodeResourcesFit", "TaintToleration", "NodeUnschedulable", "NodeAffinity", "NodePorts"),
    *("InterPodAffinity", "PodTopologySpread", "VolumeBinding"),
}
"""Each of these turns some node down in a few dozen pods."""


def surroundings(chance, size=7):
    """Nodes, a ReplicaSet for each app, and volumes with their claims."""
    made = []
    for index in range(size):
        labels = {ZONE: chance.choice(ZONES), "disk": chance.choice(("ssd", "hdd")), "cores": str(index)}
        effect = chance.choice(("NoSchedule", "NoExecute", "PreferNoSchedule"))
        taints = [{"key": "team", "value": chance.choice(APPS), "effect": effect}] if index % 3 == 1 else []
        kept = {key: value for key, value in labels.items() if chance.random() < 0.9}
        room = str(chance.choice((2, 4, 8))), f"{chance.choice((4, 16))}Gi"
        made.append(node(f"random-{index}", *room, kept, taints=taints, unschedulable=index == size - 1))
    for index in range(VOLUMES):
        tie = chance.choice(({ZONE: chance.choice(ZONES)}, {HOST: f"random-{chance.randrange(size)}"}))
        made += bound_volume(f"data-{index}", tie)
    return made + [deployment(app, 0, "ReplicaSet") for app in APPS]


def new_pod(chance, name):
    def sometimes(share, **fields):
        return fields if chance.random() < share else {}

    def about_pods():
        selector = {"matchLabels": {"app": chance.choice((app, *APPS))}}
        return {"topologyKey": chance.choice((HOST, ZONE)), "labelSelector": selector}

    def between_pods():
        preferred = [{"weight": chance.randint(1, 100), "podAffinityTerm": about_pods()}]
        return sometimes(0.15, **{REQUIRED: [about_pods()]}) | sometimes(0.2, **{PREFERRED: preferred})

    def about_nodes():
        key, operator, values = chance.choice(
            (
                (ZONE, "In", chance.sample(ZONES, 2)),
                (ZONE, "NotIn", [chance.choice(ZONES)]),
                ("disk", chance.choice(("Exists", "DoesNotExist")), []),
                ("cores", chance.choice(("Gt", "Lt")), ["3"]),
            )
        )
        return {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}

    app = chance.choice(APPS)
    terms = {"nodeSelectorTerms": [about_nodes() for _ in range(chance.randint(1, 2))]}
    preferred = [{"weight": chance.randint(1, 100), "preference": about_nodes()}]
    mode = chance.choice(("DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"))
    toleration = chance.choice(({"key": "team", "operator": "Exists"}, {"key": "team", "value": app}))
    spec = {
        "affinity": {
            "nodeAffinity": sometimes(0.25, **{REQUIRED: terms}) | sometimes(0.3, **{PREFERRED: preferred}),
            "podAffinity": between_pods(),
            "podAntiAffinity": between_pods(),
        },
        **sometimes(0.15, nodeSelector={"disk": chance.choice(("ssd", "hdd"))}),
        **sometimes(0.5, tolerations=[toleration]),
        **sometimes(
            0.3, topologySpreadConstraints=[about_pods() | {"maxSkew": 1, "whenUnsatisfiable": mode}]
        ),
        **sometimes(0.2, volumes=using(f"data-{chance.randrange(VOLUMES)}")),
    }
    requests = {
        "cpu": chance.choice(("100m", "300m", "2500m")),
        "memory": chance.choice(("128Mi", "1Gi", "5Gi")),
    }
    made = pod(name, None, f"ReplicaSet/{app}", "Pending", **requests, **spec)
    made["spec"]["containers"][0] |= sometimes(0.25, ports=[{"containerPort": 80, "hostPort": 8080}])
    return made
