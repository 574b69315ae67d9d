"""The logs and folders that the kubelet keeps for a static pod, which show when the pod has terminated."""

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
DEFAULT_RUNTIME = "unix:///run/containerd/containerd.sock"
GRACE_SECONDS = 35
"""The kubelet kills a container 30 s after asking it to stop."""
RELIST_SECONDS = 1.05
"""The kubelet notices a stopped pod when it next lists the containers, which it does every second."""
UNMOUNT_SECONDS = 0.35
"""The kubelet may then wait 300 ms, once, for the pod's volumes."""
NO_SIGNAL_SECONDS = 3
"""How long to wait for any sign of termination: well under the 10 s by which a new pod would be delayed."""


@dataclass(frozen=True)
class PodFiles:
    host: Host
    supervision: Supervision
    pod: Pod

    def log_files(self) -> set[Path]:
        """Return the logs of every run of this pod, under any uid."""
        return _log_files_in(folder / self.pod.container.get("name", "") for folder in self._log_folders())

    def pod_dirs(self) -> set[Path]:
        """Return the pod's folders. The kubelet keeps one while any of the pod's containers might run."""
        paths = (f"{self.supervision.pod_dirs}/{_uid(folder)}" for folder in self._log_folders())
        return set(filter(Path.is_dir, map(self.host.path, paths)))

    def is_its_container(self, instance: Instance) -> bool:
        """Return whether a process is in the pod's container: only that has the pod's termination log."""
        container = self.pod.container
        mounted = instance.inode(container.get("terminationMessagePath") or "/dev/termination-log")
        folders = self.host.entries(self.supervision.pod_dirs)
        pods = (folder for folder in folders if _STATIC_UID.fullmatch(posixpath.basename(folder)))
        files = (file for pod in pods for file in self.host.entries(f"{pod}/containers/{container['name']}"))
        return mounted is not None and any(
            os.path.samestat(mounted, found) for found in map(self.host.stat, files) if found
        )

    def clear_dead_pods(self, ended: Collection[str] = ()) -> None:
        """Remove the containers of dead pods and of the uids `ended`, in case their manifest returns."""
        live = {path.name for path in self.pod_dirs()} - set(ended)
        dead = {_uid(file.parents[1]) for file in self.log_files()} - live | set(ended)
        if dead:
            from schedpatch.wiring.staticpod import cri  # Kept off the start-up path of read-only commands.

            socket = (self.supervision.runtime_endpoint or DEFAULT_RUNTIME).removeprefix("unix://")
            cri.remove_exited(self.host.path(socket), dead)

    def _log_folders(self) -> list[Path]:
        # A static pod's uid has no dashes, unlike that of a second scheduler run as a Deployment.
        name = re.compile(re.escape("_".join(self.pod.identity)) + f"-.+_{_STATIC_UID.pattern}")
        entries = self.host.entries(self.supervision.logs)
        return [self.host.path(path) for path in entries if name.fullmatch(posixpath.basename(path))]


def _log_files_in(folders: Iterable[Path]) -> set[Path]:
    files: set[Path] = set()
    for folder in folders:
        with contextlib.suppress(OSError):  # The kubelet may remove it as it is being listed.
            files.update(folder.glob("*.log"))
    return files


def _uid(log_folder: Path) -> str:
    return log_folder.name.rpartition("_")[2]


def modified_time(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0


class PodTermination:
    """Waits for the running pod to terminate. Create it before the manifest is replaced."""

    def __init__(self, pod_files: PodFiles, instance: Instance | None) -> None:
        self._scheduler, self._dirs = instance, pod_files.pod_dirs()
        self.uids = {path.name for path in self._dirs}
        logs = [file for file in pod_files.log_files() if _uid(file.parents[1]) in self.uids]
        logs.sort(key=modified_time)
        self._log_folders = {file.parent for file in logs}
        self._earlier_logs = set(logs[:-1])
        whole_pod = instance.pod_processes() if instance else []
        self._sees_sandbox = len(whole_pod) > 1
        self._processes = whole_pod or list(filter(None, [instance]))

    @property
    def has_pod(self) -> bool:
        return bool(self._dirs or self._processes)

    def wait_for_exit(self, deadline: Deadline) -> None:
        if scheduler := self._scheduler:
            deadline.until(lambda: not scheduler.alive(), GRACE_SECONDS, eager=True)

    def wait(self, deadline: Deadline) -> None:
        """Wait until the kubelet would start a pod of the same name without delay.

        It usually deletes the containers' logs in the pass that finishes the pod. If it does not, the
        sandbox's exit or the removal of the pod's folder shows that the next pass will finish it.
        """
        from schedpatch.host.watch import watching  # Kept off the start-up path of read-only commands.

        def finished() -> bool:
            # Listed each time, since a crash-looping pod swaps its log for another as it goes.
            return bool(self._log_folders) and _log_files_in(self._log_folders) <= self._earlier_logs

        def stopped() -> bool:
            return self._sees_sandbox or self._is_folder_removed()

        folders = {*self._log_folders, *(path.parent for path in self._dirs)}
        with watching(folders, lambda _: deadline.wake.set()):
            deadline.until(lambda: not any(process.alive() for process in self._processes), GRACE_SECONDS)
            if deadline.until(lambda: finished() or stopped(), NO_SIGNAL_SECONDS):
                deadline.until(finished, RELIST_SECONDS)
                time.sleep(UNMOUNT_SECONDS)

    def wait_until_gone(self, deadline: Deadline) -> None:
        """Wait until the kubelet has removed the pod. A slow one may restart it without a manifest."""
        if self._dirs:
            deadline.until(self._is_folder_removed)
        else:
            self.wait(deadline)

    def _is_folder_removed(self) -> bool:
        return bool(self._dirs) and not any(path.exists() for path in self._dirs)
