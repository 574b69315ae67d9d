"""Check that the running scheduler gets answers from each of its extenders."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from schedpatch.cluster.connect import Connect
from schedpatch.cluster.errors import ApiError
from schedpatch.cluster.pods import Pod, describe_failure
from schedpatch.config import urls
from schedpatch.host import Instance
from schedpatch.model import Code, Finding, advise, command
from schedpatch.verify import access, client, extenders, health, in_force
from schedpatch.verify.extenders import Extender
from schedpatch.wiring.protocol import Wiring

SKIP_WINDOW_SECONDS = 300
"""How far back to look for skips. One is logged once for each pod, so they may be rare."""
FAILURE_WINDOW_SECONDS = 30
"""How far back to look for failures. A pod is retried every 10 s, so an older one is over."""
_SKIPPED = "Skipping extender"
_GO_REQUEST = re.compile(r'^(binding rejected: )?Post "?http|with extender at URL')
"""How the scheduler's own errors name an extender."""
# The probe connects as the scheduler does, so such a failure is over if the probe gets through now.
# A slow or bad answer is not listed, since it may happen only for real pods.
_CONNECTION_ERROR = re.compile(
    r"\bdial (tcp|udp)|connection (refused|reset)|\bEOF\b|handshake timeout|while waiting for connection"
    r"|x509: (certificate is (not )?valid for|cannot validate certificate for|certificate has expired)"
)


def check(
    wiring: Wiring, instance: Instance | None, connect: Connect, failing: Sequence[Pod]
) -> dict[str, Finding | None]:
    """Return each extender's fault by URL. Even an ignorable one's is an error, or it would go unseen.

    `failing` are pods that the leading scheduler, wherever it runs, could not place for an extender's error.
    """
    if not (in_use := in_force.extenders(wiring)):
        return {}
    probe_client = client.of(wiring, instance, connect, wiring.node.cluster_dns)
    errors = _logged_errors(wiring)
    faults: dict[str, Finding | None] = {}
    for extender, problem in zip(in_use, extenders.problems(probe_client, in_use), strict=True):
        fault = _stale_tls(wiring, instance, extender) if instance else None
        if problem:
            fault = replace(
                extenders.as_finding(extender, problem, wiring.node.version),
                severity="error",
                forceable=False,
            )
        blamed = [pod for pod in failing if _is_blamed(extender, in_use, pod)]
        url = extender.get("urlPrefix", "")
        if blamed and (fault is None or fault.code == "extender-down"):
            message = f"the scheduler fails on the extender at {url}, so {describe_failure(blamed)}"
            fault = Finding("error", "extender-failing", message, remedy="Look at the extender's log.")
        faults[url] = faults.get(url) or fault or _find_error(extender, in_use, errors)
    return faults


def failing_pods(wiring: Wiring) -> list[Pod]:
    """List the pods of this scheduler's profiles that fail on an extender or on their profile."""
    with contextlib.suppress(ApiError), access.as_scheduler(wiring) as api:
        profiles = in_force.profiles(wiring)
        return [pod for pod in api.unbound_pods() if pod.spec.scheduler_name in profiles and pod.is_failing]
    return []


def _is_blamed(extender: Extender, in_use: Sequence[Extender], pod: Pod) -> bool:
    """Return whether the pod's error names the extender, or names none and could be this one's."""
    if not pod.fails_on_extender:
        return False
    if _GO_REQUEST.search(pod.message):
        return bool(_url_pattern(extender, in_use).search(pod.message))
    managed = {each.get("name") for each in extender.get("managedResources") or ()}
    sees_it = not managed or not managed.isdisjoint(pod.resources)
    return sees_it and extenders.is_required(extender)


def stale_tls(wiring: Wiring, instance: Instance, since: float = 0) -> list[Finding]:
    """Report TLS files that changed after the scheduler read them, and after the time `since`."""
    found = (_stale_tls(wiring, instance, each, since) for each in in_force.extenders(wiring))
    return list(filter(None, found))


def _stale_tls(wiring: Wiring, instance: Instance, extender: Extender, since: float = 0) -> Finding | None:
    for path in extenders.tls_files(extender).values():
        file = wiring.host_path(path)
        if not (file and (found := wiring.host.stat(file)) and found.st_ctime >= since):
            continue
        # A pod keeps seeing the old content of a single-file mount after the file is replaced.
        is_replaced = instance.read(path) not in (None, wiring.host.read(file))
        # A modification time in the future would look new after every restart.
        is_newer = health.changed_since_start(wiring.host, file, instance) and found.st_mtime <= time.time()
        if is_replaced or is_newer:
            url, remedy = extender.get("urlPrefix"), advise("Run `{}` to load it.", command("restart"))
            message = f"has changed since the scheduler read it for the extender at {url}"
            return Finding("error", "extender-tls-stale", message, file, remedy)
    return None


def _logged_errors(wiring: Wiring) -> list[str]:
    skips = [line for line in wiring.supervisor.log(SKIP_WINDOW_SECONDS) if _SKIPPED in line]
    return skips + [
        line for line in wiring.supervisor.log(FAILURE_WINDOW_SECONDS) if re.match(r"E\d{4} ", line)
    ]


def _url_pattern(extender: Extender, in_use: Sequence[Extender]) -> re.Pattern[str]:
    url = urls.canonical(extender.get("urlPrefix", ""))
    others = (urls.canonical(each.get("urlPrefix", "")) for each in in_use)
    longer = "".join(rf"(?!{re.escape(each)}(?![\w.:-]))" for each in others if len(each) > len(url))
    return re.compile(rf"{longer}{re.escape(url)}(?![\w.:-])")  # Another's URL may begin with this one.


def _find_error(extender: Extender, in_use: Sequence[Extender], errors: Sequence[str]) -> Finding | None:
    if not errors:
        return None
    url, own_url = urls.canonical(extender.get("urlPrefix", "")), _url_pattern(extender, in_use)
    for line in reversed(errors):
        if own_url.search(line) and not _CONNECTION_ERROR.search(line):
            code: Code = "extender-skipped" if _SKIPPED in line else "extender-failing"
            verb = "skips" if _SKIPPED in line else "fails on"
            quoted = re.search(r'err="((?:\\.|[^"\\])*)"', line)
            detail = quoted[1].replace('\\"', '"') if quoted else line
            message = f"the scheduler {verb} the extender at {url}: {detail[:500]}"
            remedy = (
                "Look at the extender's log and its certificate. "
                f"This is reported for up to {SKIP_WINDOW_SECONDS // 60} minutes after the last failure."
            )
            return Finding("error", code, message, remedy=remedy)
    return None
