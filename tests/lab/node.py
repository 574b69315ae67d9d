"""One throw-away kubeadm control-plane node."""

import json
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from tests.lab import extender, images, install, kubeadm
from tests.lab.binaries import DEFAULT_VERSION, helm_binary, kubectl_binary, server_binary
from tests.lab.errors import LabError, wait_until
from tests.lab.shell import Shell

NODE_VERSIONS = ("1.25.3", "1.29.4", "1.34.3")
DEFAULT_SYNC_FREQUENCY = "1m"  # the kubelet's own default
STANDBY_FLAG = "--leader-elect-retry-period=100ms"


def unique_name(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(3)}"


class LabNode(Shell):
    """Use it in a `with`. Without one, `LabNode(name=...)` reaches a node that is already up.

    `name` is also its host name and its name in Kubernetes. A shorter `sync_frequency` makes
    ConfigMap volumes refresh sooner, but also hastens retries: leave it alone in benchmarks.
    """

    def __init__(
        self,
        version: str = DEFAULT_VERSION,
        *,
        name: str | None = None,
        sync_frequency: str = DEFAULT_SYNC_FREQUENCY,
        address: str = kubeadm.API_ADDRESS,
    ) -> None:
        super().__init__(name or unique_name("lab"))
        self.version = version
        self.sync_frequency = sync_frequency
        self.address = address

    def __enter__(self) -> "LabNode":
        self.up()
        return self

    def __exit__(self, *_: object) -> None:
        self.down()

    def up(self, outlive_caller: bool = False) -> None:
        self.start_sandbox(outlive_caller)
        try:
            kubeadm.prepare(self, self.version, self.address, self.sync_frequency)
            kubeadm.init(self, self.version)
            self.wait_until_ready()
        except BaseException:
            self.down()
            raise

    def down(self) -> None:
        self.sandbox.stop()

    def start_sandbox(self, outlive_caller: bool = False) -> None:
        """Only systemd, with no Kubernetes running: the first step of `up`."""
        shared = {
            "/opt/lab/bin": server_binary("kubelet", self.version).parent,
            "/usr/local/bin/kubectl": kubectl_binary(),
        }
        self.sandbox.start(self.address, shared, outlive_caller)

    def wait_until_ready(self) -> None:
        """Until an ordinary pod that tolerates the control-plane taint can run here."""

        def ready() -> bool:
            taints = self.kubectl("get", "node", self.name, "--output=jsonpath={.spec.taints}").stdout
            return "not-ready" not in taints and self.scheduler_pid() is not None

        wait_until(ready, f"node {self.name} to be ready", timeout=180, interval=0.5)
        self.kubectl("wait", "--for=create", "serviceaccount/default", "--timeout=120s")
        self.kubectl("wait", "--for=create", "configmap/kube-root-ca.crt", "--timeout=120s")

    def kubectl(self, *arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
        """As the cluster's admin, straight to the API server. Takes the options of `run`."""
        return self.run(["kubectl", f"--kubeconfig={kubeadm.LAB_KUBECONFIG}", *arguments], **options)

    def helm(self, *arguments: str, major: int = 3, **options: Any) -> subprocess.CompletedProcess[str]:
        """Like `kubectl`. Helm runs on the node, so `put` the chart there first."""
        if not self.exists(program := f"/usr/local/bin/helm{'' if major == 3 else major}"):
            self.put(helm_binary(major), program)
        return self.run([program, f"--kubeconfig={kubeadm.LAB_KUBECONFIG}", *arguments], **options)

    def scheduler_pid(self) -> int | None:
        """The node's pid for its newest scheduler process, a standby aside, or None while there is none."""
        found = self.run(["pgrep", "--list-full", "--exact", "(kube|k3s)-scheduler"], check=False).stdout
        pids = [int(line.split()[0]) for line in found.splitlines() if STANDBY_FLAG not in line]
        return max(pids, default=None)

    def reboot(self) -> None:
        """As far as Kubernetes can tell: all of it is killed, loses what it kept in /run, and starts anew."""
        self.run(["sh", "/opt/lab/reboot.sh"])
        wait_until(
            lambda: self.kubectl("get", "--raw=/readyz", check=False).returncode == 0, "the API server"
        )

    def bind_pod(self, timeout: float = 90, spec: Mapping[str, Any] | None = None) -> str:
        """Create a pod, wait until it has a node, delete it, and return its name.

        `spec` adds or replaces top-level fields of the pod's spec.
        """
        name = unique_name("probe")
        defaults = {
            "hostNetwork": True,
            "automountServiceAccountToken": False,
            "tolerations": [{"operator": "Exists"}],
            "containers": [{"name": "pause", "image": images.PAUSE_IMAGE}],
        }
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name},
            "spec": defaults | dict(spec or {}),
        }
        self.kubectl("create", "--validate=false", "--filename=-", input=json.dumps(pod))
        try:
            wait = ("wait", f"pod/{name}", "--for=jsonpath={.spec.nodeName}", f"--timeout={timeout}s")
            if self.kubectl(*wait, check=False, timeout=timeout + 60).returncode:
                status = self.kubectl("get", "pod", name, "--output=jsonpath={.status}", check=False).stdout
                raise LabError(f"pod {name} was not bound within {timeout:g} s: {status}")
        finally:
            self.kubectl("delete", "pod", name, "--force", "--wait=false", check=False)
        return name

    def start_extender(
        self,
        port: int = 8889,
        mode: extender.Mode = "answers",
        *,
        only: str = "",
        tls: bool = False,
        client_certificate: bool = False,
    ) -> extender.Extender:
        """Replaces any earlier extender on that port, and forgets its calls.

        With `only`, the mode is for pods whose names start so, and the rest are answered.
        """
        return extender.start(self, port, mode, only, tls, client_certificate)

    def stop_extender(self, port: int = 8889) -> None:
        extender.stop(self, port)

    def extender_calls(self, port: int = 8889, verb: str | None = None) -> list[str]:
        """The pod's name for each call so far. With one feasible node a scheduler skips `prioritize`."""
        return extender.pods_seen(self, port, verb)

    def install_schedpatch(self) -> None:
        """Install the checkout as it is now. Call it again to pick up edits."""
        install.install_schedpatch(self)

    def load_schedpatch_image(self, tag: str) -> None:
        """Install the checkout, and load an image of it."""
        install.install_schedpatch(self)
        install.load_schedpatch_image(self, tag)

    def load_image(
        self,
        tag: str,
        files: images.Files,
        entrypoint: Sequence[str] | None = None,
        *,
        env: Mapping[str, str] | None = None,
        user: str = "",
    ) -> None:
        """Build an image from files and folders on the node, with the shared libraries they need.

        `files` lists paths, or maps each path in the image to one on the node.
        """
        images.load_image(self, tag, files, entrypoint, env, user)
