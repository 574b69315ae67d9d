"""Steps on standard error: a spinner with a running time on a terminal, and log lines anywhere else."""

from __future__ import annotations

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
    from rich.live import Live
    from structlog.typing import FilteringBoundLogger


class _StandardError:
    def msg(self, line: str) -> None:
        output.write(line, error=True)

    debug = info = warning = error = msg


def logger(*, as_json: bool) -> FilteringBoundLogger:
    import structlog  # A quarter of `status`'s time to import, so it waits until there is something to log.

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


class Steps(contextlib.AbstractContextManager["Steps"]):
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._began = self._step_began = time.monotonic()
        self._step = ""
        self._log: FilteringBoundLogger | None = None
        self._live: Live | None = None

    def __call__(self, step: str) -> None:
        if step == self._step:
            return
        if sys.stderr.isatty() and not (self._as_json or trace.LOGGER.handlers):
            self.finish_step()
            self._step, self._step_began = step, time.monotonic()
            self._spin()
        else:
            self._step, self._log = step, self._log or logger(as_json=self._as_json)
            self._log.info(step, elapsed=round(time.monotonic() - self._began, 1))

    def __exit__(self, *_: object) -> None:
        self.finish_step()

    def _spin(self) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.spinner import Spinner
        from rich.text import Text

        spinner = Spinner("dots")

        def frame() -> Spinner:
            spinner.text = Text(self._line())
            return spinner

        self._live = Live(
            console=Console(stderr=True), get_renderable=frame, transient=True, refresh_per_second=8
        )
        with contextlib.suppress(OSError):
            self._live.start()

    def finish_step(self) -> None:
        if self._live:
            with contextlib.suppress(OSError):
                self._live.stop()
            output.write(f"  {self._line()}", error=True)
            self._live = None

    def _line(self) -> str:
        return output.printable(f"{secrets.mask(self._step)} ({time.monotonic() - self._step_began:.1f} s)")
