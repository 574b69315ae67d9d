"""What the kubelet leaves on disk for a static pod, and how that shows when it is done with one."""

import contextlib
import os
import posixpath
import re
import time
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from schedpatch.host import Deadline, Host, Instance
from schedpatch.model import Supervision
from schedpatch.wiring.staticpod.pod import Pod

_STATIC_UID = re.compile("[0-9a-f]{32}")
USUAL_RUNTIME = "unix:///run/containerd/containerd.sock"
GRACE_SECONDS = 35
"""The kubelet kills a container 30 s after asking it to stop."""
RELIST_SECONDS = 1.05
"""It finishes with a stopped pod at its next look at the runtime, which it takes every second."""
UNMOUNT_SECONDS = 0.35
"""It may then wait 300 ms, once, for the pod's volumes."""
NO_SIGNAL_SECONDS = 3
"""Long enough for all that, and far short of the 10 s for which a new pod would be put off."""


@dataclass(frozen=True)
class PodTraces:
    host: Host
    kubelet: Supervision
    pod: Pod

    def log_files(self) -> set[Path]:
        """Of every run of this pod, under whichever uid."""
        return _logs_in(folder / self.pod.container.get("name", "") for folder in self._log_folders())

    def pod_dirs(self) -> set[Path]:
        """The kubelet keeps one for as long as any of a pod's containers might run."""
        uids = map(_uid, self._log_folders())
        return {path for uid in uids if (path := self.host.path(f"{self.kubelet.pod_dirs}/{uid}")).is_dir()}

    def is_its_container(self, instance: Instance) -> bool:
        """The kubelet mounts a file from the pod's folder, which only root can enter, into the container."""
        container = self.pod.container
        mounted = instance.inode(container.get("terminationMessagePath") or "/dev/termination-log")
        folders = self.host.entries(self.kubelet.pod_dirs)
        pods = (folder for folder in folders if _STATIC_UID.fullmatch(posixpath.basename(folder)))
        files = (file for pod in pods for file in self.host.entries(f"{pod}/containers/{container['name']}"))
        return mounted is not None and any(
            os.path.samestat(mounted, found) for found in map(self.host.stat, files) if found
        )

    def clear_dead_pods(self, ended: Collection[str] = ()) -> None:
        """Lest one of their manifests be the one that comes back. The `ended` may still have folders."""
        live = {path.name for path in self.pod_dirs()} - set(ended)
        dead = {_uid(file.parents[1]) for file in self.log_files()} - live | set(ended)
        if dead:
            from schedpatch.wiring.staticpod import cri  # Kept off the start-up path of read-only commands.

            socket = (self.kubelet.runtime_endpoint or USUAL_RUNTIME).removeprefix("unix://")
            cri.remove_exited(self.host.path(socket), dead)

    def _log_folders(self) -> list[Path]:
        # A static pod's uid has no dashes, unlike that of a second scheduler run as a Deployment.
        name = re.compile(re.escape("_".join(self.pod.identity)) + f"-.+_{_STATIC_UID.pattern}")
        entries = self.host.entries(self.kubelet.logs)
        return [self.host.path(path) for path in entries if name.fullmatch(posixpath.basename(path))]


def _logs_in(folders: Iterable[Path]) -> set[Path]:
    files: set[Path] = set()
    for folder in folders:
        with contextlib.suppress(OSError):  # The kubelet may remove it as it is being listed.
            files.update(folder.glob("*.log"))
    return files


def _uid(log_folder: Path) -> str:
    return log_folder.name.rpartition("_")[2]


def modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


class PodEnd:
    """The end of the pod that runs now. Made before its manifest is replaced."""

    def __init__(self, traces: PodTraces, instance: Instance | None) -> None:
        self._scheduler, self._dirs = instance, traces.pod_dirs()
        self.uids = uids = {path.name for path in self._dirs}
        logs = sorted((file for file in traces.log_files() if _uid(file.parents[1]) in uids), key=modified)
        self._log_folders = {file.parent for file in logs}
        self._earlier_logs = set(logs[:-1])
        whole_pod = instance.pod_processes() if instance else []
        self._sees_sandbox = len(whole_pod) > 1
        self._processes = whole_pod or list(filter(None, [instance]))

    @property
    def is_awaited(self) -> bool:
        return bool(self._dirs or self._processes)

    def wait_for_exit(self, clock: Deadline) -> None:
        if scheduler := self._scheduler:
            clock.until(lambda: not scheduler.alive(), GRACE_SECONDS, eager=True)

    def wait(self, clock: Deadline) -> None:
        """Until the kubelet would start a namesake at once.

        It deletes the containers' logs in the very pass that finishes the pod, but not every time. Failing
        that, the sandbox's exit or the loss of the pod's folder says that the next pass will do it.
        """
        from schedpatch.host.watch import watching  # Kept off the start-up path of read-only commands.

        def finished() -> bool:
            # Looked for afresh, since a crash-looping pod swaps its log for another as it goes.
            return bool(self._log_folders) and _logs_in(self._log_folders) <= self._earlier_logs

        def stopped() -> bool:
            return self._sees_sandbox or self._has_lost_its_folder()

        folders = {*self._log_folders, *(path.parent for path in self._dirs)}
        with watching(folders, lambda _: clock.wake.set()):
            clock.until(lambda: not any(process.alive() for process in self._processes), GRACE_SECONDS)
            if clock.until(lambda: finished() or stopped(), NO_SIGNAL_SECONDS):
                clock.until(finished, RELIST_SECONDS)
                time.sleep(UNMOUNT_SECONDS)

    def wait_until_gone(self, clock: Deadline) -> None:
        """Until the kubelet has let go of it. One that lags may restart a pod whose manifest has gone."""
        if self._dirs:
            clock.until(self._has_lost_its_folder)
        else:
            self.wait(clock)

    def _has_lost_its_folder(self) -> bool:
        return bool(self._dirs) and not any(path.exists() for path in self._dirs)
