"""Watching folders for changes, with inotify."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

# Reads are left out, or looking at a file would wake whoever is watching it.
CHANGE_EVENTS: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.DirDeletedEvent,
    # Before watchdog 7, a new mode or time counted as a modification.
    *(getattr(events, name) for name in ("FileAttribEvent", "EventsLostEvent") if hasattr(events, name)),
]


@contextlib.contextmanager
def watching(folders: Iterable[Path], on_change: Callable[[object], None]) -> Iterator[list[Path]]:
    """Report changes directly inside `folders`, and yield those that could not be watched."""

    class Handler(events.FileSystemEventHandler):
        def on_any_event(self, event: events.FileSystemEvent) -> None:
            on_change(event)

    observer = Observer()
    observer.start()
    unwatched = []
    try:
        for folder in folders:
            try:
                observer.schedule(Handler(), str(folder), event_filter=CHANGE_EVENTS)
            except OSError:  # Gone already, or the node is out of inotify watches.
                unwatched.append(folder)
        yield unwatched
    finally:
        observer.stop()
        observer.join()
