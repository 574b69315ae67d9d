"""What `--verbose` shows: debug records on the `schedpatch` logger, masked and timed."""

import contextlib
import logging
import time
from collections.abc import Iterator
from contextvars import ContextVar

from schedpatch.host import secrets

LOGGER = logging.getLogger("schedpatch")
_already_logged: ContextVar[set[str]] = ContextVar("already_logged")


@contextlib.contextmanager
def timed(event: str, **fields: object) -> Iterator[dict[str, object]]:
    """Log the block's duration when it ends. The block may add its outcome to the yielded fields."""
    began = time.monotonic()
    try:
        yield fields
    except Exception as error:
        fields["error"] = str(error)
        raise
    finally:
        logged = _already_logged.get(set())
        if LOGGER.isEnabledFor(logging.DEBUG) and (line := f"{event} {fields}") not in logged:
            logged.add(line)
            fields["seconds"] = round(time.monotonic() - began, 4)
            LOGGER.debug("%s %s", event, secrets.mask_all(fields))


@contextlib.contextmanager
def polling() -> Iterator[None]:
    """Log each distinct message only once within the block."""
    token = _already_logged.set(set())
    try:
        yield
    finally:
        _already_logged.reset(token)
