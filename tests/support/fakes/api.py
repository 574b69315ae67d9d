"""An API server in memory, for the real client to call. Namespaces are ignored."""

import itertools
import json
import re
import time
from collections import defaultdict
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qs, urlsplit

from schedpatch.config.documents import dig
from tests.support.fakes.events import Killed

REPORTS, ROLLOUT, CANARY = "schedpatch-status", "schedpatch-rollout", "schedpatch-canary"
HEARTBEATS = "schedpatch-agents"
_PATH = re.compile(
    r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/([^/]+)(?:/([^/]+))?(/status|/binding)?"
)
SPREAD_KEYS = ("zone", "rack", "hall", "row", "mended", *"abcde", *(f"key{number}" for number in range(13)))
"""Labels that every node has, for tests that need many distinct patches."""
RESOURCES, CRDS = "schedulerpatches", "customresourcedefinitions"


class FakeApi:
    def __init__(self, events):
        self.objects = defaultdict(dict)
        """By plural, then by name."""
        self.down = False
        self.forbidden = set()
        """Plurals that no client may touch."""
        self.fails = lambda method, plural, name: None
        """May return the status and the message with which a request fails."""
        self.unserved = set()
        self.denied = set()
        """Resources that an access review says the scheduler may not use."""
        self.crds, self.leader = set(), None
        self.published = []
        """Every report that was sent, oldest first."""
        self.canaries = []
        """Every pod that was created, oldest first."""
        self.admit = lambda pod: None
        """May change a new pod, or return why it is refused."""
        self.schedule = lambda pod: None
        """Given a pod that has no node, whenever it is read."""
        self._events, self._serial = events, itertools.count(1)

    def answer(self, method, url, body):
        if self.down or self._events.killed:
            return None
        url = urlsplit(url)
        if not (match := _PATH.fullmatch(url.path)):
            return 200, {"resources": [{"name": name} for name in self.crds]}
        plural, name = match[1], match[2] or body.get("metadata", {}).get("name", "")
        try:
            self._events.note(f"api {method} {plural}/{name}")
        except Killed:
            return None
        if failure := self.fails(method, plural, name):
            return _failure(*failure)
        if plural in self.forbidden:
            return _failure(403, f"{plural} is forbidden")
        if (plural == RESOURCES and not self.objects[CRDS]) or plural in self.unserved:
            return _failure(404, "the server could not find the requested resource")
        if match[3] == "/binding":
            return self._bind(name, body)
        if match[3] and (stored := self.objects[plural].get(name)):
            body = stored | {"metadata": stored["metadata"] | body["metadata"], "status": body["status"]}
        if plural.startswith("selfsubject"):
            return 201, body | {"status": self._review(body["spec"])}
        if method == "GET" and not name:
            return 200, {"metadata": {}, "items": self._list(plural, parse_qs(url.query))}
        return self._act(method, plural, name or f"generated-{next(self._serial)}", body)

    def _bind(self, name, binding):
        if (pod := self.objects["pods"].get(name)) is None or pod["spec"].get("nodeName"):
            return _failure(409 if pod else 404, "is gone, or already assigned")
        pod["spec"]["nodeName"] = binding["target"]["name"]
        return 201, {}

    def _act(self, method, plural, name, body):
        stored = self.objects[plural].get(name)
        if method == "PATCH" and plural != "configmaps":  # Every patch is a server-side apply.
            return self._create(plural, name, body)
        if method == "PATCH":
            self.published += (
                json.loads(each) for each in body["data"].values() if str(each).startswith("{")
            )
            merged = (stored or {}).get("data", {}) | body["data"]
            return 200, self.put(
                plural, name, data={key: each for key, each in merged.items() if each is not None}
            )
        if method == "POST":
            return _failure(409, "already exists") if stored else (201, self.put(plural, name, **body))
        if stored is None:
            return _failure(404, f"{plural} {name} not found")
        if dig(body, "preconditions", "uid") not in (None, stored["metadata"].get("uid")):
            return _failure(409, "Precondition failed: UID in precondition")
        if method == "PUT":
            fresh = body["metadata"]["resourceVersion"] == stored["metadata"]["resourceVersion"]
            return (200, self.put(plural, name, **body)) if fresh else _failure(409, "has been modified")
        if (method, plural) == ("GET", "pods") and not stored["spec"].get("nodeName"):
            self.schedule(stored)
        return 200, self.objects[plural].pop(name) if method == "DELETE" else stored

    def _create(self, plural, name, body):
        if name in self.objects[plural]:
            return _failure(422, "field is immutable")
        if plural == "pods" and (refusal := self.admit(body)):
            return _failure(403, refusal)
        body["metadata"] |= {"uid": f"uid-{next(self._serial)}", "namespace": "kube-system"}
        made = self.put(plural, name, **body, status={})
        self.canaries += [made] if plural == "pods" else []
        return 201, made

    def _list(self, plural, query):
        key, _, value = query.get("labelSelector", [""])[0].partition("=")
        labelled = ((each, each["metadata"].get("labels", {})) for each in self.objects[plural].values())
        fields = re.findall(r"([\w.]+)(!?)=([^,]*)", query.get("fieldSelector", [""])[0])
        return [
            each
            for each, labels in labelled
            if not key or (key in labels and value in ("", labels[key]))
            if all(
                ((dig(each, *field.split(".")) or "") == value) != bool(negated)
                for field, negated, value in fields
            )
        ]

    def _review(self, spec):
        if asked := spec.get("resourceAttributes"):
            return {"allowed": asked["resource"] not in self.denied}
        everything = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
        return {
            "incomplete": False,
            "nonResourceRules": [],
            "resourceRules": [] if self.denied else everything,
        }

    def put(self, plural, name, metadata=(), **fields):
        metadata = dict(metadata, name=name, resourceVersion=str(next(self._serial)))
        self.objects[plural][name] = fields | {"metadata": metadata}
        return self.objects[plural][name]

    def apply_resource(self, name, spec):
        """A SchedulerPatch, and its CRD."""
        self.put(CRDS, "schedulerpatches.schedpatch.io")
        serial = next(self._serial)
        new = {"uid": f"uid-{serial}", "generation": 0, "creationTimestamp": f"{serial:09}"}
        earlier = self.objects[RESOURCES].get(name, {"metadata": new})
        metadata = earlier["metadata"] | {"generation": earlier["metadata"]["generation"] + 1}
        self.put(RESOURCES, name, metadata, spec=spec, status=earlier.get("status", {}))

    def member(self, name, *, ready=True, report=None, pod_ready=None, pod_command=()):
        """Add a control-plane node, or replace it. With `pod_ready`, its scheduler is a pod."""
        role = {"labels": dict.fromkeys(("node-role.kubernetes.io/control-plane", *SPREAD_KEYS), "")}
        self.put("nodes", name, role, status=_readiness(ready))
        if report:
            reports = self.objects["configmaps"].get(REPORTS, {}).get("data", {})
            self.put("configmaps", REPORTS, data=reports | {name: json.dumps(report)})
        if pod_ready is not None:
            spec = {"nodeName": name, "containers": [{"name": "kube-scheduler", "command": pod_command}]}
            labels = {"labels": {"component": "kube-scheduler"}}
            self.put("pods", f"kube-scheduler-{name}", labels, spec=spec, status=_readiness(pod_ready))

    def heartbeat(self, name, seconds_ago=0):
        beats = self.objects["configmaps"].get(HEARTBEATS, {}).get("data", {})
        self.put("configmaps", HEARTBEATS, data=beats | {name: f"{time.time() - seconds_ago:.0f}"})

    def elect(self, host, lease="kube-scheduler"):
        """None lets the Lease lapse."""
        self.leader = host
        self.lease(lease, f"{host}_5f1c", expired=host is None)

    def hold_rollout(self, holder, *, expired=False):
        self.lease(ROLLOUT, holder, expired)

    def release_rollout(self):
        self.put("leases", ROLLOUT, spec={})

    def lease(self, name, holder, expired=False):
        # Expiry goes by the wall clock, so a Lease lasts until the test says otherwise.
        renewed = datetime.now(timezone.utc) - timedelta(days=2 if expired else 0)
        spec = {"holderIdentity": holder, "leaseDurationSeconds": 86400}
        self.put("leases", name, spec=spec | {"renewTime": renewed.strftime("%Y-%m-%dT%H:%M:%S.%fZ")})

    @property
    def rollout(self):
        """The Lease's spec, which is empty while it is free."""
        return self.objects["leases"].get(ROLLOUT, {}).get("spec", {})

    @property
    def conditions(self):
        return [report["condition"] for report in self.published]

    @property
    def announced(self):
        return [(event["type"], event["reason"]) for event in self.objects["events"].values()]


def _readiness(ready):
    return {"conditions": [{"type": "Ready", "status": str(ready)}]}


def _failure(code, message):
    return code, {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": message}
