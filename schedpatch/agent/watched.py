"""The files that the agent watches between reconciles."""

import contextlib
import posixpath
from dataclasses import dataclass, field
from pathlib import Path

from schedpatch.agent.inputs import AgentInput
from schedpatch.model import Refused
from schedpatch.operations.change import base
from schedpatch.operations.session import Session
from schedpatch.store.revisions import RECORD, REVISIONS
from schedpatch.verify import extenders, in_force
from schedpatch.wiring.protocol import Wiring, on_host

Fingerprint = dict[Path, tuple[int, ...]]


@dataclass
class WatchedFiles:
    session: Session
    input: AgentInput
    _files: set[Path] = field(default_factory=set)
    _folders: set[Path] = field(default_factory=set)
    """Folders in which a new file matters too."""
    _records: set[Path] = field(default_factory=set)
    """The newest revision's record. Older ones are not watched."""
    wiring: Wiring | None = None
    addresses: dict[str, str] = field(default_factory=dict)

    def refresh(self) -> None:
        """Add the paths that matter now. None is dropped, so a missing manifest stays watched."""
        host = self.session.host
        self._files.update(self.input.files())
        self._folders.update(self.input.folders())
        with contextlib.suppress(Refused):
            self._folders.add(host.path(REVISIONS))
            store = self.session.store
            self._records = {host.path(f"{store.folder_of(n)}/{RECORD}") for n in store.numbers()[:1]}
            wiring = self.wiring = self.session.detect(state := store.state())
            node, self.addresses = wiring.node, state.addresses
            self._files.update(map(host.path, (*node.wiring_files, *node.config_files)))
            self._files.update(map(host.path, filter(None, [node.service_binary])))
            self._files.update(map(host.path, state.needs.files if state.needs else ()))
            for tls in map(extenders.tls_files, in_force.extenders(wiring)):
                self._files.update(host.path(on_host(wiring, path)) for path in tls.values())
            if kept := base.unwired(wiring, state):
                self._files.update(map(host.path, filter(None, (kept.config, kept.policy))))
            with contextlib.suppress(Refused):  # Keep the paths found before a file failed to parse.
                self._files.update(map(host.path, base.paths(wiring)))
            self._folders.update(host.path(posixpath.dirname(path)) for path in node.wiring_files)

    def fingerprint(self) -> Fingerprint:
        marks: Fingerprint = {}
        for path in self._paths():
            with contextlib.suppress(OSError):
                found = path.stat()
                marks[path] = (found.st_ino, found.st_size, found.st_ctime_ns)
        return marks

    def folders_to_watch(self) -> set[Path]:
        """Return the folders to watch with inotify. For a missing one, that is its nearest ancestor."""
        wanted = {*self._folders, *(file.parent for file in self._files | self._records)}
        with contextlib.suppress(OSError, RuntimeError):  # A symlink loop.
            wanted.update(path.resolve().parent for path in self._paths() if path.is_symlink())
            wanted.update([folder.resolve() for folder in wanted])  # A watch does not follow a link.
        return {next(each for each in (folder, *folder.parents) if each.is_dir()) for folder in wanted}

    def _paths(self) -> set[Path]:
        paths = self._files | self._records
        for folder in self._folders:
            with contextlib.suppress(OSError):
                paths.update(entry for entry in folder.iterdir() if not entry.name.startswith("."))
        return paths
