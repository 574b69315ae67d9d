"""What the API server lets the scheduler do, asked with the scheduler's own credentials.

These are plain probes, not the API client, which would take most of `status`'s half second to import.
Access reviews are questions: the API server stores nothing.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from schedpatch.cluster.members import holder_host
from schedpatch.host import http
from schedpatch.host.kubeconfig import Credentials
from schedpatch.model import Finding, Rule

TIMEOUT_SECONDS = 2
_REVIEWS = "/apis/authorization.k8s.io/v1"
_FORBIDDEN = re.compile(
    r'cannot (\w+) resource \\*"([\w./-]+)\\*" in API group \\*"([\w.-]*)\\*" at the cluster'
)


class SchedulerAccess:
    """Every method raises `http.Unreachable` if the API server cannot be asked."""

    def __init__(self, credentials: Credentials | None) -> None:
        self._credentials = credentials

    def missing(self, rules: Sequence[Rule]) -> list[Rule]:
        review = {"kind": "SelfSubjectRulesReview", "spec": {"namespace": "default"}}
        granted = self._review("selfsubjectrulesreviews", review).get("resourceRules") or []
        # That list knows only RBAC, so whatever it lacks is put to every authoriser, one by one.
        lacking = (
            replace(
                rule,
                verbs=tuple(
                    v for v in rule.verbs if not _grants(granted, rule, v) and not self._may(rule, v)
                ),
            )
            for rule in rules
        )
        return [rule for rule in lacking if rule.verbs]

    def missing_crds(self, rules: Sequence[Rule]) -> list[Rule]:
        def served(rule: Rule) -> bool:
            resources = self._call(f"/apis/{rule.group}/{rule.crd_version}").get("resources") or []
            return any(resource.get("name") == rule.resource for resource in resources)

        return [rule for rule in rules if rule.crd_version and "/" not in rule.resource and not served(rule)]

    def leader(self) -> str | None:
        """The host whose scheduler holds the Lease."""
        lease = self._call("/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-scheduler")
        return holder_host((lease.get("spec") or {}).get("holderIdentity") or "") or None

    def _may(self, rule: Rule, verb: str) -> bool:
        resource, _, subresource = rule.resource.partition("/")
        attributes = {"verb": verb, "group": rule.group, "resource": resource, "subresource": subresource}
        review = {"kind": "SelfSubjectAccessReview", "spec": {"resourceAttributes": attributes}}
        return bool(self._review("selfsubjectaccessreviews", review).get("allowed"))

    def _review(self, resource: str, review: dict[str, Any]) -> dict[str, Any]:
        status = self._call(
            f"{_REVIEWS}/{resource}", {"apiVersion": "authorization.k8s.io/v1", **review}
        ).get("status")
        if not isinstance(status, dict):
            raise http.Unreachable("it refuses access reviews")
        return status

    def _call(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        who = self._credentials
        if who is None:
            raise http.Unreachable("the scheduler's kubeconfig holds no usable credentials")
        reply = http.request(
            who.server + path, timeout=TIMEOUT_SECONDS, tls=who.tls(), body=body, token=who.token
        )
        if reply.status == 401 or reply.status >= 500:
            raise http.Unreachable(f"it answers {reply.status}")
        return reply.json()


def _grants(granted: list[dict[str, Any]], rule: Rule, verb: str) -> bool:
    wanted = {"apiGroups": rule.group, "resources": rule.resource, "verbs": verb}
    return any(
        not each.get("resourceNames")
        and all({value, "*"} & set(each.get(key) or ()) for key, value in wanted.items())
        for each in granted
    )


def forbidden_in(log: Iterable[str]) -> list[Rule]:
    """Access that the log says was refused. It may have been granted since."""
    refused = dict.fromkeys(match.groups() for line in log if (match := _FORBIDDEN.search(line)))
    return [Rule(group, resource, (verb,)) for verb, resource, group in refused]


def as_findings(missing: Iterable[Rule]) -> list[Finding]:
    """One finding a resource, however many ways it was found to be missing."""
    merged: dict[tuple[str, str], Rule] = {}
    for rule in missing:
        first = merged.setdefault((rule.group, rule.resource), rule)
        merged[rule.group, rule.resource] = replace(
            first, verbs=tuple(dict.fromkeys(first.verbs + rule.verbs))
        )
    return [
        Finding(
            "error",
            "rbac-missing",
            f"the scheduler may not {', '.join(rule.verbs)} {_qualified(rule)}"
            + (f", which {rule.plugin} needs" if rule.plugin else ""),
            remedy=_grant_command(rule),
            forceable=True,
        )
        for rule in merged.values()
    ]


def _qualified(rule: Rule) -> str:
    resource, slash, subresource = rule.resource.partition("/")
    return f"{resource}.{rule.group}".rstrip(".") + slash + subresource


def _grant_command(rule: Rule) -> str:
    if rule.plugin:
        return "schedpatch render PATCHES --kube-version V --format rbac | kubectl apply -f -"
    name = "kube-scheduler-" + rule.resource.replace("/", "-")
    verbs = ("get", "list", "watch") if {"list", "watch"} & set(rule.verbs) else ()
    return (
        f"kubectl create clusterrole {name} --verb={','.join(dict.fromkeys(verbs + rule.verbs))} "
        f"--resource={_qualified(rule)} && "
        f"kubectl create clusterrolebinding {name} --clusterrole={name} --user=system:kube-scheduler"
    )
