"""The defaults of a preset that depend on what the user changed in it."""

from collections.abc import Collection
from typing import Any

from schedpatch.config.documents import parse_duration

IGNORABLE_TIMEOUT = "900ms"
"""Pods are placed one at a time, and each may wait twice for an extender that hangs."""
REQUIRED_TIMEOUT = "15s"
"""A pod cannot go on without the answer, so here a short wait would only fail it."""


def settle(extender: dict[str, Any], given: Collection[str]) -> None:
    """Keep the timeout and the certificate check safe. `given` are the fields that the user set."""
    if "ignorable" in given and "httpTimeout" not in given:
        if extender.get("ignorable"):
            extender["httpTimeout"] = IGNORABLE_TIMEOUT
        elif parse_duration(extender.get("httpTimeout", "0")) == parse_duration(IGNORABLE_TIMEOUT):
            extender["httpTimeout"] = REQUIRED_TIMEOUT
    tls = extender.get("tlsConfig") or {}
    if tls.get("insecure"):
        if "tlsConfig.insecure" in given and "tlsConfig.caFile" not in given:
            tls.pop("caFile", None)
    elif is_unchecked(extender):
        # The URL decides whether TLS is used. Without this field, the system's roots are trusted.
        extender["enableHTTPS"] = False


def is_unchecked(extender: dict[str, Any]) -> bool:
    """Return whether the scheduler accepts any certificate, as it does with enableHTTPS and no CA."""
    tls = extender.get("tlsConfig") or {}
    has_ca = tls.get("caData") or tls.get("caFile")
    return bool(tls.get("insecure") or (extender.get("enableHTTPS") and not has_ca))
