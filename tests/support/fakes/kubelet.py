"""A kubelet that runs every manifest in its folder as a scheduler pod. It looks as time passes."""

import hashlib
import shutil
import time

import yaml

from tests.support.fakes.scheduler import Scheduler
from tests.support.fakes.system import Process

MANIFESTS = "/etc/kubernetes/manifests"
BACK_OFF_SECONDS = 10


class FakeKubelet:
    def __init__(self, node):
        self.process = node.system.spawn(Process("/usr/bin/kubelet"))
        self.stuck = False
        """Running, and doing nothing."""
        self.leaves_logs = False
        self.namesake_delay = 12
        """For how long a pod is put off that arrives while its namesake is still there."""
        self.pods, self._node = {}, node
        node.clock.on_tick(self._sync)

    def _sync(self):
        if self.stuck or not self.process.alive():
            return
        wanted = {file.name: file.read_text() for file in self._node.path(MANIFESTS).glob("[!.]*")}
        replaced = [name for name, pod in self.pods.items() if wanted.get(name) != pod.manifest]
        ending = [name for name in replaced if self.pods.pop(name).end(self.leaves_logs)]
        for name in wanted.keys() - self.pods.keys():
            self.pods[name] = StaticPod(
                self._node, wanted[name], self.namesake_delay if name in ending else 0
            )
        for pod in self.pods.values():
            pod.sync()


class StaticPod:
    def __init__(self, node, manifest, delay):
        self.manifest, self._node, self._due = manifest, node, node.clock.now + delay
        self._scheduler, self._runs = None, 0
        pod = yaml.load(manifest, yaml.CSafeLoader)
        uid = hashlib.md5(manifest.encode()).hexdigest()
        self._container = pod["spec"]["containers"][0]
        self._logs = node.path(f"/var/log/pods/kube-system_{pod['metadata']['name']}-{node.name}_{uid}")
        self._folder = node.path(f"/var/lib/kubelet/pods/{uid}")

    def sync(self):
        if self._scheduler and not self._scheduler.alive():
            self._scheduler, self._due = None, self._node.clock.now + BACK_OFF_SECONDS
        if not self._scheduler and self._node.clock.now >= self._due:
            self._start()

    def _start(self):
        argv = [*self._container["command"], *self._container.get("args", ())]
        flags = dict(word.lstrip("-").partition("=")[::2] for word in argv[1:])
        log = self._logs / self._container["name"] / f"{self._runs}.log"

        def write(line, when=None):
            stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(when))
            with log.open("a") as file:
                file.write(f"{stamp}.000000000Z stderr F {line}\n")

        wrapper, argv = (Process(*argv), argv[1:]) if argv[0] == "/go-runner" else (None, argv)
        scheduler = Scheduler(
            self._node, argv, flags.get("config"), write, int(flags.get("secure-port", 10259))
        )
        if not scheduler.behaviour.starts:
            self._due = self._node.clock.now + BACK_OFF_SECONDS
            return
        last_words = self._folder / "containers" / self._container["name"] / str(self._runs)
        for file in (last_words, log):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()
        scheduler.files["/dev/termination-log"] = last_words
        self._scheduler, self._runs, scheduler.pod = scheduler, self._runs + 1, [scheduler, Process("/pause")]
        if wrapper:
            scheduler.pod.append(self._node.system.spawn(wrapper))
            write("Running command")
            self._node.clock.after(scheduler.behaviour.wrapper_seconds, scheduler.start)
        else:
            scheduler.start()

    def end(self, leaving_logs):
        """Returns whether it had started."""
        for process in self._scheduler.pod if self._scheduler else ():
            process.end()
        for folder in [self._folder] if leaving_logs else [self._folder, self._logs]:
            shutil.rmtree(folder, ignore_errors=True)
        return self._runs > 0
