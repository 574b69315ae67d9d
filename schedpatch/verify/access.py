"""Check what the API server lets the scheduler do, using the scheduler's own credentials."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace

from schedpatch.cluster import connect
from schedpatch.cluster.connect import Api
from schedpatch.config.documents import references
from schedpatch.config.tables.access import stock_rules
from schedpatch.host import Host
from schedpatch.model import Finding, KubeVersion, Rule, Source, advise, command
from schedpatch.model.remedies import PATCHES
from schedpatch.verify import in_force
from schedpatch.wiring.protocol import Wiring, on_host

_FORBIDDEN = re.compile(
    r'cannot (\w+) resource \\*"([\w./-]+)\\*" in API group \\*"([\w.-]*)\\*" at the cluster'
)


def as_scheduler(wiring: Wiring, config: Source | None = None, master: str | None = None) -> closing[Api]:
    """Connect with the scheduler's kubeconfig. `config` and `master` default to those in force."""
    config = config or in_force.config(wiring)
    path = (config and references.kubeconfig_in(config)) or wiring.node.flags.get("kubeconfig")
    master = master or wiring.node.flags.get("master")
    return closing(with_kubeconfig(wiring.host, on_host(wiring, path) if path else None, master))


def with_kubeconfig(host: Host, path: str | None, master: str | None) -> Api:
    credentials = connect.first_usable(host, [path] if path else [])
    if credentials and master:
        server = master.rstrip("/") if "://" in master else f"https://{master}"
        credentials = replace(credentials, server=server)
    return connect.client(credentials, "the scheduler's kubeconfig holds no usable credentials")


def findings(api: Api, version: KubeVersion | None, rules: Sequence[Rule]) -> list[Finding]:
    """Report missing RBAC rules and CRDs, for `rules` and for the stock scheduler of `version`."""
    found = as_findings(missing(api, [*(stock_rules(version) if version else ()), *rules]))
    for rule in rules:
        if rule.crd_version and "/" not in rule.resource and not api.serves(rule):
            crd = f"{_qualified_name(rule)} ({rule.crd_version})"
            message = f"{rule.plugin} needs the CRD {crd}, which is not installed"
            remedy = "Install it from the scheduler-plugins release that the image is from."
            found.append(Finding("error", "crd-missing", message, remedy=remedy, forceable=True))
    return found


def missing(api: Api, rules: Sequence[Rule]) -> list[Rule]:
    granted = api.granted()

    def allowed(rule: Rule, verb: str) -> bool:
        covering = (each for each in granted if each.group in (rule.group, "*"))
        verbs = {v for each in covering if each.resource in (rule.resource, "*") for v in each.verbs}
        return bool(verbs & {verb, "*"}) or api.may(rule, verb)

    lacking = (replace(rule, verbs=tuple(v for v in rule.verbs if not allowed(rule, v))) for rule in rules)
    return [rule for rule in lacking if rule.verbs]


def forbidden_in(log: Iterable[str]) -> list[Rule]:
    """Return the access that the log says was refused. It may have been granted since."""
    refused = dict.fromkeys(match.groups() for line in log if (match := _FORBIDDEN.search(line)))
    return [Rule(group, resource, (verb,)) for verb, resource, group in refused]


def as_findings(missing: Iterable[Rule]) -> list[Finding]:
    """Return one finding for each resource, with all of its missing verbs."""
    merged: dict[str, Rule] = {}
    for rule in missing:
        first = merged.setdefault(_qualified_name(rule), rule)
        merged[_qualified_name(rule)] = replace(first, verbs=tuple(dict.fromkeys(first.verbs + rule.verbs)))
    findings = []
    for name, rule in merged.items():
        user = f", which {rule.plugin} needs" if rule.plugin else ""
        message = f"the scheduler may not {', '.join(rule.verbs)} {name}{user}"
        remedy = _grant_command(rule)
        findings.append(Finding("error", "rbac-missing", message, remedy=remedy, forceable=True))
    return findings


def _qualified_name(rule: Rule) -> str:
    resource, slash, subresource = rule.resource.partition("/")
    return f"{resource}.{rule.group}".rstrip(".") + slash + subresource


def _grant_command(rule: Rule) -> str:
    if rule.plugin:
        render = command("render", "--from-node", PATCHES, "--format", "rbac")
        return advise("{} | kubectl apply -f -", render)
    name = "kube-scheduler-" + rule.resource.replace("/", "-")
    verbs = ("get", "list", "watch") if {"list", "watch"} & set(rule.verbs) else ()
    return (
        f"kubectl create clusterrole {name} --verb={','.join(dict.fromkeys(verbs + rule.verbs))} "
        f"--resource={_qualified_name(rule)} && "
        f"kubectl create clusterrolebinding {name} --clusterrole={name} --user=system:kube-scheduler"
    )
