"""Whether the running scheduler is getting what it needs from each of its extenders."""

import contextlib
import re
import time
from collections.abc import Sequence
from dataclasses import replace

from schedpatch.cluster.connect import Connect
from schedpatch.cluster.members import ApiError
from schedpatch.config import urls
from schedpatch.config.tables.schema import TLS_FILES
from schedpatch.host import Instance
from schedpatch.model import Code, Finding, advise, command
from schedpatch.verify import client, extenders, health, in_force
from schedpatch.verify.extenders import Extender
from schedpatch.wiring.protocol import Wiring

SKIPS_SECONDS = 300
"""A skip is logged once for each pod, so it may be a while since the last."""
FAILURES_SECONDS = 30
"""A pod that fails is tried again at least every 10 s, so an older failure is over."""
_SKIPPED = "Skipping extender"
# The probe connects as the scheduler does, so such a failure is over if the probe gets through now.
# Not so a slow or bad answer, which may be kept for real pods.
_PASSING = re.compile(
    r"\bdial (tcp|udp)|connection (refused|reset)|\bEOF\b|handshake timeout|while waiting for connection"
    r"|x509: (certificate is (not )?valid for|cannot validate certificate for|certificate has expired)"
)


def check(
    wiring: Wiring, instance: Instance | None, connect: Connect, *, events: bool
) -> dict[str, Finding | None]:
    """By URL. Even an ignorable extender's failure is an error: the scheduler quietly does without it."""
    if not (in_use := in_force.extenders(wiring)):
        return {}
    view = client.of(wiring, instance, connect, wiring.node.cluster_dns)
    complaints = [*_logged(wiring), *(_events(connect) if events else ())]
    verdicts: dict[str, Finding | None] = {}
    for extender, problem in zip(in_use, extenders.problems(view, in_use), strict=True):
        fault = _stale_tls(wiring, instance, extender) if instance else None
        if problem:
            fault = replace(extenders.as_finding(extender, problem), severity="error", forceable=False)
        fault = fault or _complained_of(extender, in_use, complaints)
        url = extender.get("urlPrefix", "")
        verdicts[url] = verdicts.get(url) or fault
    return verdicts


def stale_tls(wiring: Wiring, instance: Instance, since: float = 0) -> list[Finding]:
    """The TLS files that have changed since the scheduler read them, and `since` that time too."""
    found = (_stale_tls(wiring, instance, each, since) for each in in_force.extenders(wiring))
    return list(filter(None, found))


def _stale_tls(wiring: Wiring, instance: Instance, extender: Extender, since: float = 0) -> Finding | None:
    for path in filter(None, map((extender.get("tlsConfig") or {}).get, TLS_FILES)):
        file = wiring.host_path(path)
        if not (file and (found := wiring.host.stat(file)) and found.st_ctime >= since):
            continue
        # A file that is mounted by itself stays as it was, in the pod, when another is moved into its place.
        is_replaced = instance.read(path) not in (None, wiring.host.read(file))
        # One that is dated by a clock that is ahead would be new after every restart.
        is_newer = health.changed_since_start(wiring.host, file, instance) and found.st_mtime <= time.time()
        if is_replaced or is_newer:
            message = (
                f"has changed since the scheduler read it for the extender at {extender.get('urlPrefix')}"
            )
            return Finding(
                "error",
                "extender-tls-stale",
                message,
                file,
                advise("Run `{}` to load it.", command("restart")),
            )
    return None


def _logged(wiring: Wiring) -> list[str]:
    skips = [line for line in wiring.supervisor.log(SKIPS_SECONDS) if _SKIPPED in line]
    return skips + [line for line in wiring.supervisor.log(FAILURES_SECONDS) if re.match(r"E\d{4} ", line)]


def _events(connect: Connect) -> list[str]:
    """They speak for whichever node leads."""
    with contextlib.suppress(ApiError), connect() as api:
        return api.scheduling_failures()
    return []


def _complained_of(
    extender: Extender, in_use: Sequence[Extender], complaints: Sequence[str]
) -> Finding | None:
    url = urls.canonical(extender.get("urlPrefix", ""))
    others = (urls.canonical(each.get("urlPrefix", "")) for each in in_use)
    longer = "".join(rf"(?!{re.escape(each)}(?![\w.:-]))" for each in others if len(each) > len(url))
    about_it = re.compile(rf"{longer}{re.escape(url)}(?![\w.:-])")  # Another's URL may begin with this one.
    for line in reversed(complaints):
        if about_it.search(line) and not _PASSING.search(line):
            code: Code = "extender-skipped" if _SKIPPED in line else "extender-failing"
            verb = "skips" if _SKIPPED in line else "fails on"
            said = (
                quoted[1].replace('\\"', '"')
                if (quoted := re.search(r'err="((?:\\.|[^"\\])*)"', line))
                else line
            )
            message = f"the scheduler {verb} the extender at {url}: {said[:500]}"
            remedy = (
                "Look at the extender's log and its certificate. "
                f"This is reported for up to {SKIPS_SECONDS // 60} minutes after the last failure."
            )
            return Finding("error", code, message, remedy=remedy)
    return None
