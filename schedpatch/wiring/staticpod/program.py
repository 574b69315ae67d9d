"""Finding a static pod's binary, and pulling its image before a restart."""

import threading
from dataclasses import dataclass

from schedpatch.config.tables.versions import full_image_name
from schedpatch.host import Host, sandbox
from schedpatch.model import Finding, KubeVersion
from schedpatch.wiring.protocol import Program
from schedpatch.wiring.staticpod.supervisor import PodSupervisor

PULL_SECONDS = 600


def running_version(program: Program) -> KubeVersion | None:
    binary = program.binary()
    return sandbox.version_of(binary) if binary else None


@dataclass(frozen=True)
class PodProgram:
    host: Host
    supervisor: PodSupervisor
    tool_folders: tuple[str, ...]

    def binary(self) -> str | None:
        instance = self.supervisor.instance()
        if instance is None or "hyperkube" in instance.argv[0]:
            return None
        return f"/proc/{instance.pid}/exe" if self.supervisor.pod_files.is_its_container(instance) else None

    def prepare(self, image: str | None, stop: threading.Event, *, pull: bool) -> list[Finding]:
        if image is None:
            return []
        run, endpoint = self.host.system.run, self.supervisor.supervision.runtime_endpoint
        if crictl := self.host.find_program("crictl", *self.tool_folders):
            client = [crictl, *(("--runtime-endpoint", endpoint) if endpoint else ())]
            name, present = image, run(*client, "inspecti", "-q", image).ok
        elif ctr := self.host.find_program("ctr", *self.tool_folders):
            address = ("--address", endpoint.removeprefix("unix://")) if endpoint else ()
            client, name = [ctr, *address, "--namespace", "k8s.io", "images"], full_image_name(image)
            present = name in run(*client, "list", "-q").output.split()
        else:
            message = f"neither crictl nor ctr is installed, so {image} cannot be pulled in advance"
            return [_image_missing(message, "Install crictl")]

        if present:
            return []
        if not pull:
            return [Finding("note", "image-pull", f"{image} will be pulled before the scheduler is stopped")]
        pulled = run(*client, "pull", name, timeout=PULL_SECONDS, stop=stop)
        message = f"cannot pull {image}: {pulled.last_error_line}"
        return [] if pulled.ok else [_image_missing(message, "Check the name, or load it")]


def _image_missing(message: str, remedy: str) -> Finding:
    return Finding("error", "image-missing", message, remedy=f"{remedy} on this node.", forceable=True)
