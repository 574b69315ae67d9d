"""Steps on standard error: a spinner with a running time on a terminal, and log lines anywhere else."""

import contextlib
import logging
import shlex
import sys
import time
from collections.abc import Callable, Iterator, MutableMapping
from typing import TYPE_CHECKING, Any

from schedpatch.cli import output
from schedpatch.host import secrets, trace

if TYPE_CHECKING:
    from structlog.typing import FilteringBoundLogger

LINE_SECONDS = 10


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


@contextlib.contextmanager
def counted(*, as_json: bool) -> Iterator[Callable[[str, int, int | None], None]]:
    """Yield a callback for steps that are counted: a bar on a terminal, and elsewhere a line now and then."""
    if not sys.stderr.isatty() or trace.LOGGER.handlers:
        yield _CountLines(as_json)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TimeRemainingColumn

    count = TaskProgressColumn("{task.completed:,}/{task.total:,}")
    columns = ("{task.description}", BarColumn(), count, TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        steps: dict[str, TaskID] = {}

        def update(step: str, done: int, total: int | None) -> None:
            if step not in steps:
                for earlier in steps.values():
                    bar.update(earlier, visible=False)
                steps[step] = bar.add_task(step, total=total)
            bar.update(steps[step], completed=done)

        yield update


class _CountLines:
    def __init__(self, as_json: bool) -> None:
        self._as_json, self._began = as_json, time.monotonic()
        self._last = ("", 0, self._began)
        """The step, the count and the time that the rate is taken from."""

    def __call__(self, step: str, done: int, total: int | None) -> None:
        now, (last_step, last_done, then) = time.monotonic(), self._last
        if step != last_step:
            self._last = (step, done, now)
        elif total and now - then >= LINE_SECONDS:
            self._last, line = (step, done, now), f"{step}: {done:,} of {total:,}"
            if done > last_done:
                left = round((total - done) * (now - then) / (done - last_done))
                line += f", about {f'{left} s' if left < 100 else f'{round(left / 60)} min'} left"
            logger(as_json=self._as_json).info(line, elapsed=round(now - self._began, 1))
