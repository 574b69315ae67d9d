"""Checks for settings that the scheduler starts with but fails on later, and that a rehearsal misses."""

import socket
from collections.abc import Iterable, Iterator
from dataclasses import replace

from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import references
from schedpatch.config.documents.scalars import SECOND, parse_duration
from schedpatch.config.extender_defaults import IGNORABLE_TIMEOUT
from schedpatch.model import Finding, Source
from schedpatch.verify import access, extenders, health, in_force
from schedpatch.verify.before.proposal import Proposal

MIN_QPS = 1
MIN_RENEW_SECONDS = 2
MAX_TIMEOUT_SECONDS = 120


def settings_are_safe(proposal: Proposal) -> list[Finding]:
    """Refuse settings that would stall or end the scheduler. Only warn of those already in force."""
    wiring = proposal.wiring
    known = {*_too_low_limits(in_force.config(wiring)), *too_long_timeouts(in_force.extenders(wiring))}
    found = (*_too_low_limits(proposal.config), *too_long_timeouts(proposal.rendering.extenders))
    return [finding.as_warning() if finding in known else finding for finding in found]


def _too_low_limits(source: Source | None) -> Iterator[Finding]:
    config = references.read_leniently(source or Source("", ""))
    if 0 < (qps := config.dig("clientConnection", "qps") or 0) < MIN_QPS:
        message = f"clientConnection.qps is {qps:g}, too little to bind pods and keep a lease"
        yield Finding("error", "client-starved", message, remedy="The default is 50.", forceable=True)
    election = config.get("leaderElection", {})
    renew = parse_duration(deadline := election.get("renewDeadline", "0")) or 0
    if election.get("leaderElect", True) and 0 < renew < MIN_RENEW_SECONDS * SECOND:
        message = f"renewDeadline is {deadline}, so one slow API request would end the scheduler"
        yield Finding("error", "lease-fragile", message, remedy="The default is 10s.", forceable=True)


def too_long_timeouts(wanted: Iterable[extenders.Extender]) -> Iterator[Finding]:
    for each in wanted:
        if (seconds := extenders.timeout_of(each)) > MAX_TIMEOUT_SECONDS:
            message = (
                f"the extender at {each.get('urlPrefix')} has an httpTimeout of {seconds:g} s. Pods are "
                "placed one at a time, so if it hangs, each pod that it sees holds up the rest for that long"
            )
            remedy = f"Give it at most {MAX_TIMEOUT_SECONDS}s."
            yield Finding("error", "extender-timeout", message, remedy=remedy, forceable=True)


def slow_extenders(proposal: Proposal) -> list[Finding]:
    """Warn of a new ignorable extender that would hold pods up for long if it hung."""
    in_use, found = in_force.extenders(proposal.wiring), []
    for each in proposal.rendering.extenders:
        seconds = extenders.timeout_of(each) * sum(
            bool(each.get(verb)) for verb in ("filterVerb", "prioritizeVerb")
        )
        if each.get("ignorable") and "httpTimeout" not in each and each not in in_use and seconds:
            message = (
                f"if the extender at {each.get('urlPrefix')} hangs, each pod that it sees waits {seconds:g} s"
            )
            found.append(
                Finding(
                    "note", "extender-slow", message, remedy=f"Give it an httpTimeout of {IGNORABLE_TIMEOUT}."
                )
            )
    return found


def master_answers(proposal: Proposal) -> list[Finding]:
    master = proposal.rendering.needs.flags.get("master")
    if not master or master == proposal.wiring.node.flags.get("master"):
        return []
    try:
        with access.as_scheduler(proposal.wiring, master=master) as api:
            api.granted()
    except ApiError as error:
        message = f"the scheduler could not use --master={master}: {error}"
        return [Finding("error", "master-unreachable", message, remedy="Check the address.", forceable=True)]
    return []


def port_is_free(proposal: Proposal) -> list[Finding]:
    node = proposal.wiring.node
    planned = replace(node, flags=proposal.rendering.needs.applied_to(node.base_flags))
    (url, port), (old_url, old_port) = health.endpoint(planned), health.endpoint(node)
    if url == old_url:
        return []
    address = planned.flags.get("bind-address") or "0.0.0.0"
    try:
        # The running scheduler holds its own port, so then only the address can be tried.
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        socket.create_server((address, 0 if port == old_port else port), family=family).close()
    except PermissionError:  # A low port, which the pod may be allowed and the agent is not.
        return []
    except (OSError, OverflowError) as error:
        message = f"the scheduler could not listen on port {port}: {getattr(error, 'strerror', error)}"
        remedy = "See which addresses and ports the node has: ip address; ss -ltnp"
        return [Finding("error", "cannot-listen", message, remedy=remedy, forceable=True)]
    return []
