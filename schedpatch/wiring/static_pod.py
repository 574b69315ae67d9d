"""Wiring for a scheduler that the kubelet runs from a manifest."""

from __future__ import annotations

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from schedpatch.config import flags
from schedpatch.config.versions import version_in_image
from schedpatch.host import commands
from schedpatch.host.root import Host
from schedpatch.model import Displaced, Edit, Finding, KubeVersion, Needs, Node, Refused, refusal
from schedpatch.wiring import pod_checks, pod_edit, yaml_edit
from schedpatch.wiring.kubelet import Kubelet
from schedpatch.wiring.pod import REGENERATE, Pod
from schedpatch.wiring.pod_supervisor import PodSupervisor
from schedpatch.wiring.protocol import Hints, Rewiring

METHOD = "manifest"
SIBLINGS = ("kube-controller-manager", "kube-apiserver")


@dataclass(frozen=True)
class Site:
    """A distro's facts about its static pod."""

    distro: str
    evidence: tuple[str, ...]
    manifest: str
    config_dir: str
    lasting: str
    admin_kubeconfigs: tuple[str, ...]
    regenerators: tuple[str, ...] = ()
    settings_files: tuple[str, ...] = ()
    settings_configmap: str | None = None
    tool_folders: tuple[str, ...] = ()


class StaticPod:
    def __init__(self, host: Host, site: Site, kubelet: Kubelet, hints: Hints) -> None:
        if hints.method not in (None, METHOD):
            message = f"{site.distro} has no method {hints.method}, only {METHOD}"
            raise refusal("bad-method", message, remedy="Leave --method out.")
        content = host.read(site.manifest)
        if content is None:
            raise refusal(
                "no-manifest", "the scheduler's manifest is missing", where=site.manifest, remedy=REGENERATE
            )
        self._host, self._site, self._content = host, site, content
        self._pod = Pod.parse(content, site.manifest)
        self._displaced, self._own = self._without_wiring(hints.displaced)
        self.supervisor = PodSupervisor(host, kubelet, site.manifest, self._pod, None, site.tool_folders)
        version, source = (hints.version, "--kube-version") if hints.version else self._find_version()
        self.supervisor.version = version
        self.node = Node(
            name=kubelet.node_name,
            distro=site.distro,
            evidence=(*site.evidence, *([f"version {version} from {source}"] if version else [])),
            version=version,
            method=METHOD,
            config_dir=site.config_dir,
            wiring_files=(site.manifest,),
            own_flags=self._own.flags,
            flags=self._pod.flags,
            lasting=site.lasting,
            own_image=self._own.image,
            image=self._pod.image,
            user=self._pod.user or 0,
            cluster_dns=self._pod.spec.get("dnsPolicy") == pod_edit.CLUSTER_DNS,
            admin_kubeconfigs=site.admin_kubeconfigs,
            regenerators=site.regenerators,
            settings_files=site.settings_files,
            settings_configmap=site.settings_configmap,
        )

    def host_path(self, path: str) -> str | None:
        return self._pod.host_path(path) or self._own.host_path(path)

    def faults(self) -> list[Finding]:
        manifest = self._site.manifest
        findings = pod_checks.pod_faults(self._host, self._pod, manifest) + self._shadows()
        configs = [flag.value for flag in flags.scan(self._pod.scheduler_args) if flag.name == "config"]
        return findings + repeated_config(configs, self.node, manifest)

    def rewire(self, needs: Needs | None, *, config_changed: bool) -> Rewiring:
        manifest = self._site.manifest
        if needs is None:
            wanted, bridge = self._own, None
        else:
            wanted = self._wired(needs)
            paths = (
                *needs.files,
                *self._displaced.added_mounts,
                *filter(None, map(needs.flags.get, pod_edit.PATH_FLAGS)),
            )
            same_config = not config_changed and self._pod.annotations.get(pod_edit.DIGEST) in (
                None,
                needs.digest,
            )
            settled = pod_edit.HANDOVER not in self._pod.annotations
            if same_config and settled and pod_edit.runs_alike(self._pod, wanted, paths):
                return Rewiring((), False, self._displaced, tuple(self._shadows()))
            bridge = self._bridge(needs, wanted) if config_changed and self.node.wired else None

        after = yaml_edit.rewrite(self._content, manifest, wanted.data)
        edits = (Edit(manifest, "manifest", self._content, after, bridge),) if after != self._content else ()
        findings = (*pod_checks.pod_faults(self._host, wanted, manifest), *self._shadows())
        return Rewiring(edits, bool(edits), pod_edit.displaced_in(wanted) or Displaced(), findings)

    def _wired(self, needs: Needs) -> Pod:
        if needs.image and needs.image.binary and self._own.binary_index > 0:
            raise refusal(
                "image-unsupported",
                f"{needs.image.ref} lacks {self._own.argv[0]}, which this manifest runs the "
                "scheduler through",
                remedy="Add that program to the image, or run the image as a second scheduler in a "
                "Deployment.",
            )
        return pod_edit.wire(self._own, needs, self._site.config_dir, set(self._broken_mounts(needs)))

    def _bridge(self, needs: Needs, wanted: Pod) -> bytes | None:
        """A manifest for both configs, when one of them might not start under the other's."""

        def provides(pod: Pod) -> object:
            files = (*needs.files, *self._displaced.added_mounts)
            return pod.image, pod.flags.get("feature-gates"), [pod.host_path(path) for path in files]

        # A pod that changes to another file leaves the old one as it is, and the new one may not exist yet.
        moves = any(self._pod.flags.get(name) != wanted.flags.get(name) for name in pod_edit.PATH_FLAGS)
        if moves or provides(self._pod) == provides(wanted):
            return None
        both = self._wired(pod_edit.spanning(self._pod, self._displaced, needs))
        return yaml_edit.rewrite(self._content, self._site.manifest, both.data)

    def _broken_mounts(self, needs: Needs) -> Iterator[str]:
        """Faulty mounts of the file that ours replaces; left in, they would keep the pod from starting."""
        for name in needs.flags.keys() & self._own.flags.keys() & set(pod_edit.PATH_FLAGS):
            mount = self._own.mount_over(self._own.flags[name])
            faulty = mount and any(pod_checks.volume_problems(self._host, self._own.volume_of(mount)))
            if mount and faulty and mount["mountPath"] == self._own.flags[name]:
                yield mount["mountPath"]

    def _without_wiring(self, recalled: Displaced) -> tuple[Displaced, Pod]:
        folder = self._site.config_dir
        if (recorded := pod_edit.displaced_in(self._pod)) is not None:
            return recorded, pod_edit.unwire(self._pod, recorded, folder)
        bare = pod_edit.unwire(self._pod, Displaced(), folder)
        if bare.flags == self._pod.flags:
            return Displaced(), bare
        # The distro wrote our path in from its own settings. Only the state knows what that displaced.
        kept = {name: swap for name, swap in recalled.flags.items() if swap.ours is not None}
        recalled = replace(recalled, flags=kept, removed_mounts=(), removed_volumes=())
        own = pod_edit.unwire(self._pod, recalled, folder)
        base = own.flags.get("config")
        if base and not own.host_path(base) and self._host.is_file(base):
            pod_edit.mount_file(own, base, "config")
        return recalled, own

    def _shadows(self) -> list[Finding]:
        folder = posixpath.dirname(self._site.manifest)
        return pod_checks.shadows(self._host, folder, self._site.manifest, self._pod)

    def _find_version(self) -> tuple[KubeVersion | None, str]:
        if version := version_in_image(self._own.image or ""):
            return version, f"the image {self._own.image}"
        if self._host.live and (binary := self.supervisor.binary()):
            printed = commands.execute([binary, "--version"], timeout=5).output
            if version := KubeVersion.parse(printed.rpartition(" ")[2]):
                return version, "the running scheduler"
        image = sibling_image(self._host, self._site.manifest)
        return version_in_image(image or ""), f"the control plane's image {image}"


def sibling_image(host: Host, manifest: str) -> str | None:
    """The image of another control-plane component on this node."""
    folder, ending = posixpath.dirname(manifest), posixpath.splitext(manifest)[1]
    for path in (f"{folder}/{name}{ending}" for name in SIBLINGS):
        try:
            return Pod.parse(host.read(path) or b"", path).image
        except Refused:
            continue
    return None


def repeated_config(configs: list[str], node: Node, where: str) -> list[Finding]:
    """Only the last `--config` counts. One base ahead of ours is how some distros are wired."""
    ignored = [path for path in Counter(configs) if path != configs[-1]]
    if node.wired:
        ignored = [path for path in ignored if path != node.own_flags.get("config")]
    return [
        Finding(
            "warning",
            "repeated-config",
            f"--config is given more than once; {path} is ignored in favour of {configs[-1]}",
            where,
            "Remove that flag." if path in node.own_files else f"Merge it: schedpatch apply -f {path}",
        )
        for path in ignored
    ]
