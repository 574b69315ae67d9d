"""Wiring for a scheduler that the kubelet runs from a manifest."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, replace

from schedpatch.config import documents
from schedpatch.config.tables import flags
from schedpatch.config.tables.versions import version_in_image
from schedpatch.host import Host
from schedpatch.model import (
    Displaced,
    Edit,
    Finding,
    KubeVersion,
    LaunchRequirements,
    Node,
    Refused,
    Supervision,
    advise,
    command,
    refusal,
)
from schedpatch.wiring import yaml_edit
from schedpatch.wiring.protocol import Hints, Rewiring, Wiring, choose_method, version_evidence
from schedpatch.wiring.staticpod import pod_checks, pod_edit, probes, standby
from schedpatch.wiring.staticpod.kubelet import Kubelet
from schedpatch.wiring.staticpod.pod import Pod
from schedpatch.wiring.staticpod.program import PodProgram, running_version
from schedpatch.wiring.staticpod.supervisor import PodSupervisor

METHOD = "manifest"
OTHER_COMPONENTS = ("kube-controller-manager", "kube-apiserver")


@dataclass(frozen=True)
class PodLayout:
    """Where a distro keeps the scheduler's static pod and related files. `Node` explains most fields."""

    distro: str
    evidence: tuple[str, ...]
    manifest: str
    config_dir: str
    persistence_note: str
    admin_kubeconfigs: tuple[str, ...]
    regenerators: tuple[str, ...] = ()
    settings_files: tuple[str, ...] = ()
    settings_configmap: str | None = None
    tool_folders: tuple[str, ...] = ()
    """More folders in which to look for crictl and ctr."""
    expected_manifest: bytes | None = None
    """What the distro will write, to go by while the manifest is missing."""


class StaticPod(Wiring):
    def __init__(self, host: Host, layout: PodLayout, kubelet: Kubelet, hints: Hints) -> None:
        method = choose_method(hints.method, METHOD, [METHOD])
        if kubelet.faults and not hints.lenient:
            raise Refused(*kubelet.faults)
        self._kubelet, self._lenient = kubelet, hints.lenient
        content = layout.expected_manifest or host.read(layout.manifest)
        self._pod = Pod.parse(content, layout.manifest)
        self.host, self._layout, self._content = host, layout, content or b""
        self._displaced, self._unwired = self._without_wiring(hints.displaced)
        supervision = Supervision(
            "kubelet", layout.manifest, kubelet.pod_logs, kubelet.pod_dirs, kubelet.runtime_endpoint
        )
        self.program = PodProgram(host, PodSupervisor(host, supervision, self._pod), layout.tool_folders)
        version, source = (hints.version, "") if hints.version else self._find_version()
        is_folder = kubelet.manifests != layout.manifest
        standby_files = standby.files(layout.manifest, layout.config_dir) if is_folder else ()
        self.supervisor = PodSupervisor(
            host,
            replace(supervision, version=version, standby=standby_files, max_pods=kubelet.max_pods),
            self._pod,
        )
        self.node = Node(
            name=kubelet.node_name,
            distro=layout.distro,
            evidence=(*layout.evidence, *version_evidence(version, hints, source)),
            version=version,
            method=method,
            config_dir=layout.config_dir,
            wiring_files=(layout.manifest,),
            base_flags=self._unwired.flags,
            flags=self._pod.flags,
            persistence_note=layout.persistence_note,
            base_image=self._unwired.image,
            image=self._pod.image,
            pod=self._pod.identity,
            user=self._pod.user or 0,
            cluster_dns=self._pod.spec.get("dnsPolicy") == pod_edit.CLUSTER_DNS,
            admin_kubeconfigs=layout.admin_kubeconfigs,
            regenerators=layout.regenerators,
            settings_files=layout.settings_files,
            settings_configmap=layout.settings_configmap,
            dns=kubelet.dns,
            offers_cluster_dns=True,
            added_mounts=self._displaced.added_mounts,
            api_server_flags=pod.flags
            if (pod := _pod_beside(host, layout.manifest, "kube-apiserver"))
            else None,
        )

    def host_path(self, path: str) -> str | None:
        return self._pod.host_path(path) or self._unwired.host_path(path)

    def faults(self) -> list[Finding]:
        manifest = self._layout.manifest
        findings = pod_checks.pod_faults(self.host, self._pod, manifest) + self._duplicate_manifests()
        findings += probes.port_mismatch(self._pod, manifest)
        return findings + repeated_config(self._pod.scheduler_args, self.node, manifest)

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        manifest = self._layout.manifest
        wanted = self._unwired if needs is None else self._wired(needs)
        if needs and not config_changed and self._already_meets(needs, wanted):
            return Rewiring((), False, self._displaced, tuple(self._duplicate_manifests()))
        after, warnings = self._serialize(wanted)
        edits = (Edit(manifest, "manifest", self._content, after),) if after != self._content else ()
        faults = pod_checks.pod_faults(self.host, wanted, manifest)
        findings = (*faults, *self._duplicate_manifests(), *warnings)
        return Rewiring(edits, bool(edits), pod_edit.displaced_in(wanted) or Displaced(), findings)

    def _serialize(self, pod: Pod) -> tuple[bytes, list[Finding]]:
        manifest, warnings = self._layout.manifest, [each.as_warning() for each in self._kubelet.faults]
        try:
            return yaml_edit.rewrite(self._content, manifest, pod.data), warnings
        except Refused:
            if not self._lenient:
                raise
        message = "cannot be edited in place, so it is rewritten without its comments and anchors"
        warnings.append(Finding("warning", "reformatted", message, manifest))
        return documents.dump(pod.data).encode(), warnings

    def _wired(self, needs: LaunchRequirements) -> Pod:
        if needs.image and needs.image.binary and self._unwired.binary_index > 0:
            image, wrapper = needs.image.ref, self._unwired.argv[0]
            message = f"{image} lacks {wrapper}, which this manifest runs the scheduler through"
            remedy = "Add that program to the image, or run the image as a second scheduler in a Deployment."
            raise refusal("image-unsupported", message, remedy=remedy)
        taken = {mount.get("mountPath") for mount in self._unwired.mounts} | {self._layout.config_dir}
        for path in sorted(needs.mounts.keys() & taken):
            if self._unwired.host_path(path) != needs.mounts[path]:
                message = f"the scheduler's pod has something else mounted at {path}"
                remedy = "Choose another path in the pod."
                raise refusal("mount-taken", message, where="--mount", remedy=remedy)
        return pod_edit.wire(self._unwired, needs, self._layout.config_dir, set(self._broken_mounts(needs)))

    def _already_meets(self, needs: LaunchRequirements, wanted: Pod) -> bool:
        """Return whether the pod already meets `needs`. The distro may have written it in its own style."""
        annotations = self._pod.annotations
        if pod_edit.HANDOVER in annotations or annotations.get(pod_edit.DIGEST) not in (None, needs.digest):
            return False
        configs = filter(None, map(needs.flags.get, pod_edit.PATH_FLAGS))
        paths = (*needs.files, *needs.mounts, *self._displaced.added_mounts, *configs)
        return pod_edit.runs_same_scheduler(self._pod, wanted, paths)

    def _broken_mounts(self, needs: LaunchRequirements) -> Iterator[str]:
        """Yield broken mounts of the config that ours replaces. They would keep the pod from starting."""
        for name in needs.flags.keys() & self._unwired.flags.keys() & set(pod_edit.PATH_FLAGS):
            mount = self._unwired.mount_containing(self._unwired.flags[name])
            faulty = mount and any(pod_checks.volume_problems(self.host, self._unwired.volume_of(mount)))
            if mount and faulty and mount["mountPath"] == self._unwired.flags[name]:
                yield mount["mountPath"]

    def _without_wiring(self, from_state: Displaced) -> tuple[Displaced, Pod]:
        folder = self._layout.config_dir
        if (recorded := pod_edit.displaced_in(self._pod)) is not None:
            return recorded, pod_edit.unwire(self._pod, recorded, folder)
        bare = pod_edit.unwire(self._pod, Displaced(), folder)
        if bare.flags == self._pod.flags:
            return Displaced(), bare
        # The distro wrote our path in from its own settings. Only the state knows what that displaced.
        kept = {name: swap for name, swap in from_state.flags.items() if swap.ours is not None}
        from_state = replace(from_state, flags=kept, removed_mounts=(), removed_volumes=())
        unwired = pod_edit.unwire(self._pod, from_state, folder)
        base = unwired.flags.get("config")
        if base and not unwired.host_path(base) and self.host.is_file(base):
            pod_edit.mount_file(unwired, base, "config")
        return from_state, unwired

    def _duplicate_manifests(self) -> list[Finding]:
        return pod_checks.duplicate_manifests(self.host, self._pod, self._layout.manifest)

    def _find_version(self) -> tuple[KubeVersion | None, str]:
        if version := version_in_image(self._unwired.image or ""):
            return version, f"the image {self._unwired.image}"
        if version := running_version(self.program):
            return version, "the running scheduler"
        image = control_plane_image(self.host, self._layout.manifest)
        return version_in_image(image or ""), f"the control plane's image {image}"


def control_plane_image(host: Host, manifest: str) -> str | None:
    """Return the image of another control-plane component on this node."""
    pods = (_pod_beside(host, manifest, name) for name in OTHER_COMPONENTS)
    return next((pod.image for pod in pods if pod), None)


def _pod_beside(host: Host, manifest: str, component: str) -> Pod | None:
    path = f"{posixpath.dirname(manifest)}/{component}{posixpath.splitext(manifest)[1]}"
    try:
        return Pod.parse(host.read(path), path)
    except Refused:
        return None


def repeated_config(args: list[str], node: Node, where: str) -> list[Finding]:
    """Warn of each `--config` that a later one overrides, except the base config ahead of ours."""
    configs = [flag.value for flag in flags.scan(args) if flag.name == "config"]
    base = node.base_flags.get("config") if node.wired else None
    findings = []
    for path in dict.fromkeys(path for path in configs if path not in (configs[-1], base)):
        message = f"--config is given more than once; {path} is ignored in favour of {configs[-1]}"
        merge = advise("Merge it: {}", command("apply", "-f", path))
        remedy = "Remove that flag." if path in node.config_files else merge
        findings.append(Finding("warning", "repeated-config", message, where, remedy))
    return findings
