"""Seeded bases, flags and patches: mostly sensible, sometimes wrong, and of every vintage."""

import json
import random

from schedpatch.config import patches
from schedpatch.config.documents import dump
from schedpatch.config.scoring import Scoring, spread_patch
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.predicates import PREDICATES, PRIORITIES
from schedpatch.config.tables.schema import PLUGINS
from schedpatch.config.tables.versions import API_VERSIONS, GROUP, KIND, accepted_apis
from schedpatch.model import Base, Patch, Source

PRESETS = ("csi", "topolvm", "gpushare", "open-local", "gpu-admission", "elastic-gpu=http://10.0.0.9:39999")
ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"


class Generator:
    def __init__(self, seed: int, minor: int):
        self.random = random.Random(seed)
        self.minor = minor

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *usual, odd=()):
        return self.random.choice(odd if odd and self.chance(0.08) else usual)

    def some(self, probability, **makers):
        return {key: make() for key, make in makers.items() if self.chance(probability)}

    def several(self, make, most=2):
        return [make() for _ in range(self.random.randint(1, most))]

    def flags(self) -> dict[str, str]:
        choices = {
            "leader-elect": ("true", "false"),
            "leader-elect-lease-duration": ("30s",),
            "leader-elect-retry-period": ("3s", "9s"),
            "leader-elect-resource-name": ("other",),
            "profiling": ("false",),
            "kube-api-qps": ("75", "20.5"),
            "kube-api-burst": ("150",),
            "port": ("0", "10261"),
            "address": ("127.0.0.1",),
            "scheduler-name": ("custom",),
            "algorithm-provider": ("ClusterAutoscalerProvider", "DefaultProvider"),
            "hard-pod-affinity-symmetric-weight": ("5",),
            "lock-object-name": ("lock",),
            "logtostderr": ("true",),
            "v": ("2",),
        }
        return {name: self.pick(*values) for name, values in choices.items() if self.chance(0.1)}

    def base(self) -> Base:
        config = self.config(self.api()) if self.chance(0.5) else None
        policy = self.policy() if self.chance(0.2) else None
        if config and policy and config["apiVersion"].endswith("v1alpha1"):
            config["algorithmSource"] = {"policy": {"file": {"path": "base-policy"}}}
        return Base(
            config and Source("base-config", self.text(config)),
            policy and Source("base-policy", self.text(policy)),
        )

    def patches(self) -> list[Patch]:
        def from_document(document):
            name = f"file{self.random.randrange(1000)}"
            return patches.from_file(name, Source(f"/{name}.yaml", self.text(document)))

        makers = (
            lambda: patches.from_extender(self.pick(*PRESETS))[0],
            lambda: Scoring.named(self.pick("most-allocated", "least-allocated")).patch(),
            lambda: spread_patch(self.pick(ZONE, f"{HOST}:3")),
            lambda: from_document(self.config(self.api())),
            lambda: from_document(self.config(self.pick(*API_VERSIONS))),
            lambda: from_document(self.policy()),
        )
        made = [self.pick(*makers)() for _ in range(self.random.randint(0, 3))]
        return list({patch.name: patch for patch in made}.values())

    def api(self):
        return self.pick(*(accepted_apis(self.minor) if self.chance(0.7) else API_VERSIONS))

    def text(self, document) -> str:
        return json.dumps(document, indent=1) if self.chance(0.2) else dump(document)

    def config(self, api):
        config = {"apiVersion": f"{GROUP}/{api}", "kind": KIND, **self.settings()}
        if api in ("v1alpha1", "v1alpha2"):
            config |= self.some(0.2, disablePreemption=lambda: True, bindTimeoutSeconds=lambda: 30)
        if api == "v1alpha1":
            return config | self.some(
                0.15,
                schedulerName=lambda: "custom",
                hardPodAffinitySymmetricWeight=lambda: self.pick(1, 7, odd=(101,)),
                algorithmSource=lambda: {"provider": "ClusterAutoscalerProvider"},
                plugins=lambda: self.plugins(),
            )
        if self.chance(0.8):
            names = self.pick(
                ["default-scheduler"], ["default-scheduler"], ["batch"], ["default-scheduler", "b"]
            )
            config["profiles"] = [self.profile(name) for name in names]
        return config | self.some(
            0.3, extenders=lambda: self.several(lambda: self.extender(api == "v1alpha2"))
        )

    def settings(self):
        return self.some(
            0.08,
            parallelism=lambda: self.pick(16, 8, odd=(0,)),
            percentageOfNodesToScore=lambda: self.pick(0, 50, odd=(101,)),
            podInitialBackoffSeconds=lambda: self.pick(1, 5, odd=(0, 20)),
            podMaxBackoffSeconds=lambda: self.pick(10, 60, odd=(2,)),
            healthzBindAddress=lambda: self.pick(
                "127.0.0.1:10251", ":10262", odd=("", "0.0.0.0:0", "host:1")
            ),
            enableProfiling=lambda: False,
            delayCacheUntilActive=lambda: False,
            clientConnection=lambda: self.some(
                0.5, kubeconfig=lambda: "/elsewhere", burst=lambda: self.pick(0, 9)
            ),
            leaderElection=lambda: self.some(
                0.5,
                leaderElect=lambda: self.chance(0.5),
                leaseDuration=lambda: self.pick("1m", "15s", odd=("5s", "0s")),
                resourceLock=lambda: self.pick("leases", "endpoints", "endpointsleases", odd=("none",)),
            ),
        )

    def profile(self, name):
        configs = {entry["name"]: entry for entry in self.several(self.plugin_config)}
        profile = {"schedulerName": name}
        profile |= self.some(0.5, plugins=lambda: self.plugins(), pluginConfig=lambda: [*configs.values()])
        return profile | self.some(0.03, percentageOfNodesToScore=lambda: 30)

    def plugins(self):
        points = ("score", "score", "score", "filter", "multiPoint", self.pick(*PLUGINS))
        return {point: self.plugin_set(point) for point in self.several(lambda: self.pick(*points))}

    def plugin_set(self, point):
        fitting = [name for name, plugin in IN_TREE.items() if point in (*plugin.points, "multiPoint")] or [
            "NodeName"
        ]

        def names(*extra):
            return dict.fromkeys(self.several(lambda: self.pick(*fitting, *extra, odd=(*IN_TREE, "Nope"))))

        def weight():
            return self.some(
                0.7 if point in ("score", "multiPoint") else 0.03, weight=lambda: self.pick(1, 5, odd=(0, -1))
            )

        return self.some(
            0.6,
            enabled=lambda: [{"name": name, **weight()} for name in names()],
            disabled=lambda: [{"name": name} for name in names("*", "*")],
        )

    def plugin_config(self):
        makers = {
            "NodeResourcesFit": lambda: self.some(
                0.4,
                scoringStrategy=self.strategy,
                ignoredResources=lambda: [self.pick("example.com/a", odd=("bad name",))],
                ignoredResourceGroups=lambda: [self.pick("example.com", odd=("a/b",))],
            ),
            "PodTopologySpread": lambda: self.some(
                0.7,
                defaultConstraints=lambda: self.several(self.constraint),
                defaultingType=lambda: self.pick("List", "List", "System", odd=("list",)),
            ),
            "InterPodAffinity": lambda: self.some(
                0.6,
                hardPodAffinityWeight=lambda: self.pick(0, 9, odd=(101,)),
                ignorePreferredTermsOfExistingPods=lambda: self.chance(0.3),
            ),
            "VolumeBinding": lambda: {
                "bindTimeoutSeconds": self.pick(0, 60, odd=(-1,)),
                **self.some(0.1, shape=self.curve),
            },
            "DefaultPreemption": lambda: self.some(
                0.6,
                minCandidateNodesPercentage=lambda: self.pick(0, 20, odd=(101,)),
                minCandidateNodesAbsolute=lambda: self.pick(0, 50, odd=(-1,)),
            ),
            "NodeAffinity": lambda: {"addedAffinity": self.affinity()},
            "NodeResourcesBalancedAllocation": lambda: {"resources": self.resources()},
            "NodeResourcesMostAllocated": lambda: {"resources": self.resources()},
            "NodeResourcesLeastAllocated": lambda: {"resources": self.resources()},
            "RequestedToCapacityRatio": lambda: {
                "shape": self.curve(),
                **self.some(0.5, resources=self.resources),
            },
            "NodeLabel": lambda: self.some(
                0.5, presentLabels=lambda: ["a"], absentLabels=lambda: [self.pick("a", "b")]
            ),
            "DynamicResources": lambda: {"filterTimeout": self.pick("90s", "0s", odd=("-1s",))},
        }
        name = self.pick(
            *makers, "NodeResourcesFit", "NodeResourcesFit", "PodTopologySpread", odd=(*IN_TREE, "Nope")
        )
        return {"name": name, "args": makers.get(name, dict)()}

    def strategy(self):
        kind = self.pick("MostAllocated", "LeastAllocated", "RequestedToCapacityRatio", odd=("Most",))
        shaped = 0.9 if kind == "RequestedToCapacityRatio" else 0.1
        return {
            "type": kind,
            **self.some(0.4, resources=self.resources),
            **self.some(shaped, requestedToCapacityRatio=lambda: {"shape": self.curve()}),
        }

    def resources(self):
        names = self.pick(["cpu", "memory"], ["cpu", "example.com/gpu"], odd=(["cpu", "cpu"], []))
        return [{"name": name, "weight": self.pick(1, 1, 3, odd=(0, -1, 101))} for name in names]

    def curve(self):
        points = self.pick([(0, 0), (100, 10)], [(0, 10), (50, 3)], odd=([], [(9, 1), (9, 2)], [(0, 11)]))
        return [{"utilization": used, "score": score} for used, score in points]

    def constraint(self):
        return {
            "maxSkew": self.pick(1, 3, odd=(0,)),
            "topologyKey": self.pick(ZONE, HOST, "rack", odd=("", "a b")),
            "whenUnsatisfiable": self.pick("ScheduleAnyway", "DoNotSchedule", odd=("",)),
            **self.some(0.04, minDomains=lambda: 2, nodeTaintsPolicy=lambda: "Honor", labelSelector=dict),
        }

    def affinity(self):
        operator, values = self.pick(
            ("In", ["a"]), ("Exists", []), ("Gt", ["3"]), odd=(("In", []), ("Gt", ["x"]), ("Is", []))
        )
        term = {
            "matchExpressions": [
                {"key": self.pick("pool", odd=("a b",)), "operator": operator, "values": values}
            ]
        }
        return self.some(
            0.6,
            requiredDuringSchedulingIgnoredDuringExecution=lambda: {
                "nodeSelectorTerms": self.pick([term], odd=([], [{}]))
            },
            preferredDuringSchedulingIgnoredDuringExecution=lambda: [
                {"weight": self.pick(5, odd=(0,)), "preference": term}
            ],
        )

    def extender(self, old_spelling):
        old_spelling ^= self.chance(0.05)
        resource = self.pick(
            "example.com/a", "example.com/b", "example.com/c", odd=("cpu", "kubernetes.io/x")
        )
        return {
            "urlPrefix": f"http://127.0.0.1:{self.random.randrange(8885, 8895)}",
            "filterVerb": "filter",
            "weight": self.pick(1, 4, odd=(0,)),
            "enableHttps" if old_spelling else "enableHTTPS": self.chance(0.2),
            **self.some(
                0.25,
                prioritizeVerb=lambda: "prioritize",
                bindVerb=lambda: "bind",
                ignorable=lambda: True,
                httpTimeout=lambda: self.pick(90 * 10**9, 0) if old_spelling else self.pick("1m30s", "1.5s"),
                managedResources=lambda: [{"name": resource, "ignoredByScheduler": self.chance(0.5)}],
                tlsConfig=lambda: self.pick(
                    {"insecure": True}, {"serverName": "x"}, odd=({"caData": "AAAA"},)
                ),
            ),
        }

    def policy(self):
        def predicate():
            custom = (
                {"labelsPresence": {"labels": ["a"], "presence": self.chance(0.5)}},
                {"serviceAffinity": {"labels": ["z"]}},
            )
            if self.chance(0.05):
                return {"name": f"Custom{self.random.randrange(9)}", "argument": self.pick(*custom)}
            return {"name": self.pick(*PREDICATES, odd=("Nope",))}

        def priority():
            ratio = {"shape": self.curve(), **self.some(0.5, resources=self.resources)}
            custom = (
                {"requestedToCapacityRatioArguments": ratio},
                {"labelPreference": {"label": "a", "presence": self.chance(0.5)}},
                {"serviceAntiAffinity": {"label": "z"}},
            )
            entry = {"name": self.pick(*PRIORITIES), "weight": self.pick(1, 3, odd=(0,))}
            if self.chance(0.15):
                entry |= {"name": f"Custom{self.random.randrange(9)}", "argument": self.pick(*custom)}
            return entry

        return {
            "apiVersion": "v1",
            "kind": "Policy",
            **self.some(
                0.45,
                predicates=lambda: self.several(predicate, 4),
                priorities=lambda: self.several(priority, 4),
                extenders=lambda: self.several(lambda: self.extender(True)),
            ),
            **self.some(
                0.15, hardPodAffinitySymmetricWeight=lambda: 10, alwaysCheckAllPredicates=lambda: True
            ),
        }
