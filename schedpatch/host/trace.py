"""What `--verbose` shows: debug records on the `schedpatch` logger, masked and timed."""

import contextlib
import logging
import time
from collections.abc import Iterator
from contextvars import ContextVar

from schedpatch.host import secrets

LOGGER = logging.getLogger("schedpatch")
_already_said: ContextVar[set[str]] = ContextVar("already_said")


@contextlib.contextmanager
def timed(event: str, **fields: object) -> Iterator[dict[str, object]]:
    """Log the block when it ends. It may add its outcome to the fields."""
    began = time.monotonic()
    try:
        yield fields
    except Exception as error:
        fields["error"] = str(error)
        raise
    finally:
        said = _already_said.get(set())
        if LOGGER.isEnabledFor(logging.DEBUG) and (line := f"{event} {fields}") not in said:
            said.add(line)
            fields["seconds"] = round(time.monotonic() - began, 4)
            LOGGER.debug("%s %s", event, secrets.mask_all(fields))


@contextlib.contextmanager
def polling() -> Iterator[None]:
    """Within the block, say each thing once."""
    token = _already_said.set(set())
    try:
        yield
    finally:
        _already_said.reset(token)
