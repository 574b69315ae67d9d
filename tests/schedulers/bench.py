"""A place to try files on real schedulers, cut off from the network."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from schedpatch.model import KubeVersion, Rendering, Target
from tests.lab.binaries import scheduler_binary
from tests.schedulers import runner

KUBECONFIG = f"""
apiVersion: v1
kind: Config
clusters: [{{name: stub, cluster: {{server: "http://127.0.0.1:{runner.API_PORT}"}}}}]
contexts: [{{name: stub, context: {{cluster: stub, user: nobody}}}}]
users: [{{name: nobody, user: {{}}}}]
current-context: stub
"""


@dataclass(frozen=True)
class Run:
    started: bool
    configz: dict | None
    log: str


class Bench:
    def __init__(self, directory: Path):
        self.directory = directory
        self.kubeconfig = directory / "scheduler.conf"
        self.kubeconfig.write_text(KUBECONFIG)
        self._runner = subprocess.Popen(
            ["unshare", "-rn", sys.executable, "-I", runner.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def close(self):
        self._runner.communicate()

    def target(self, version: str, flags: dict[str, str] | None = None) -> Target:
        return Target(KubeVersion.parse(version), str(self.directory), str(self.kubeconfig), flags or {})

    def run(self, version: str, files: dict[str, str], flags: dict[str, str | None], *, configz=False) -> Run:
        for name, text in files.items():
            (self.directory / name).write_text(text)
        arguments = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        command = [str(scheduler_binary(version)), *arguments]
        request = {"command": command, "directory": str(self.directory), "configz": configz}
        print(json.dumps(request), file=self._runner.stdin, flush=True)
        answer = self._runner.stdout.readline()
        assert answer, "the runner died: see its traceback on standard error"
        return Run(**json.loads(answer))

    def start(self, target: Target, rendering: Rendering, *, configz=False) -> Run:
        flags = {**target.flags, **rendering.needs.flags}
        return self.run(str(target.version), rendering.files, flags, configz=configz)
