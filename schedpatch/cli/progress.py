"""Steps on standard error: a spinner with a running time on a terminal, and log lines anywhere else."""

import contextlib
import logging
import shlex
import sys
import time
from collections.abc import Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from schedpatch.cli import output
from schedpatch.host import secrets, trace

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger


class _StandardError:
    def msg(self, line: str) -> None:
        output.write(line, error=True)

    debug = info = warning = error = msg


def logger(*, as_json: bool) -> "FilteringBoundLogger":
    import structlog  # It is slow to import, and most commands log nothing.

    def masked(_: object, __: str, event: MutableMapping[str, Any]) -> Any:
        return secrets.mask_all(dict(event))

    began = time.monotonic()

    def plain(_: object, __: str, event: MutableMapping[str, Any]) -> str:
        text, elapsed = event.pop("event"), event.pop("elapsed", time.monotonic() - began)
        details = "".join(f" {key}={shlex.quote(str(value))}" for key, value in event.items())
        return output.printable(f"[{elapsed:5.1f}s] {text}{details}")

    stamped: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    processors = [*stamped, masked, structlog.processors.JSONRenderer()] if as_json else [masked, plain]
    bound: FilteringBoundLogger = structlog.wrap_logger(_StandardError(), processors=processors).bind()
    return bound


@contextlib.contextmanager
def verbose(*, as_json: bool) -> Iterator[None]:
    log = logger(as_json=as_json)

    class Handler(logging.Handler):
        def emit(self, record: Any) -> None:
            log.debug(record.args[0], **record.args[1])

    trace.LOGGER.addHandler(handler := Handler())
    trace.LOGGER.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        trace.LOGGER.setLevel(logging.NOTSET)
        trace.LOGGER.removeHandler(handler)


class Steps(contextlib.ExitStack):
    """The progress callback: shows each step as a spinner or a log line."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json, self._began, self._step = as_json, time.monotonic(), ""

    def __call__(self, step: str) -> None:
        if step == self._step:
            return
        self._step = step
        self.close()
        if sys.stderr.isatty() and not (self._as_json or trace.LOGGER.handlers):
            self.enter_context(_spinner(step))
        else:
            logger(as_json=self._as_json).info(step, elapsed=round(time.monotonic() - self._began, 1))


@contextlib.contextmanager
def _spinner(step: str) -> Iterator[None]:
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn

    text, began = output.printable(secrets.mask(step)), time.monotonic()
    columns = SpinnerColumn(), TextColumn("{task.description} ({task.elapsed:.1f} s)", markup=False)
    display = Progress(*columns, console=Console(stderr=True), transient=True)
    display.add_task(text)
    with contextlib.suppress(OSError):  # A terminal that has gone must not fail a change.
        display.start()
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            display.stop()
        output.write(f"  {text} ({time.monotonic() - began:.1f} s)", error=True)
