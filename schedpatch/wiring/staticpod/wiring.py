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
SIBLINGS = ("kube-controller-manager", "kube-apiserver")


@dataclass(frozen=True)
class Site:
    """A distro's facts about its static pod."""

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


class StaticPod(Wiring):
    def __init__(self, host: Host, site: Site, kubelet: Kubelet, hints: Hints) -> None:
        method = choose_method(hints.method, METHOD, [METHOD])
        if kubelet.faults and not hints.lenient:
            raise Refused(*kubelet.faults)
        self._kubelet, self._lenient = kubelet, hints.lenient
        content = host.read(site.manifest)
        self._pod = Pod.parse(content, site.manifest)
        self.host, self._site, self._content = host, site, content or b""
        self._displaced, self._unwired = self._without_wiring(hints.displaced)
        facts = Supervision(
            "kubelet", site.manifest, kubelet.pod_logs, kubelet.pod_dirs, kubelet.runtime_endpoint
        )
        self.program = PodProgram(host, PodSupervisor(host, facts, self._pod), site.tool_folders)
        version, source = (hints.version, "") if hints.version else self._find_version()
        spare = () if kubelet.manifests == site.manifest else standby.files(site.manifest, site.config_dir)
        self.supervisor = PodSupervisor(
            host, replace(facts, version=version, standby=spare, max_pods=kubelet.max_pods), self._pod
        )
        self.node = Node(
            name=kubelet.node_name,
            distro=site.distro,
            evidence=(*site.evidence, *version_evidence(version, hints, source)),
            version=version,
            method=method,
            config_dir=site.config_dir,
            wiring_files=(site.manifest,),
            base_flags=self._unwired.flags,
            flags=self._pod.flags,
            persistence_note=site.persistence_note,
            base_image=self._unwired.image,
            image=self._pod.image,
            user=self._pod.user or 0,
            cluster_dns=self._pod.spec.get("dnsPolicy") == pod_edit.CLUSTER_DNS,
            admin_kubeconfigs=site.admin_kubeconfigs,
            regenerators=site.regenerators,
            settings_files=site.settings_files,
            settings_configmap=site.settings_configmap,
            dns=kubelet.dns,
            offers_cluster_dns=True,
            added_mounts=self._displaced.added_mounts,
        )

    def host_path(self, path: str) -> str | None:
        return self._pod.host_path(path) or self._unwired.host_path(path)

    def faults(self) -> list[Finding]:
        manifest = self._site.manifest
        findings = pod_checks.pod_faults(self.host, self._pod, manifest) + self._shadows()
        findings += probes.strays(self._pod, manifest)
        return findings + repeated_config(self._pod.scheduler_args, self.node, manifest)

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        manifest = self._site.manifest
        wanted = self._unwired if needs is None else self._wired(needs)
        if needs and not config_changed and self._already_meets(needs, wanted):
            return Rewiring((), False, self._displaced, tuple(self._shadows()))
        after, remarks = self._written(wanted)
        edits = (Edit(manifest, "manifest", self._content, after),) if after != self._content else ()
        findings = (*pod_checks.pod_faults(self.host, wanted, manifest), *self._shadows(), *remarks)
        return Rewiring(edits, bool(edits), pod_edit.displaced_in(wanted) or Displaced(), findings)

    def _written(self, pod: Pod) -> tuple[bytes, list[Finding]]:
        manifest, remarks = self._site.manifest, [each.as_warning() for each in self._kubelet.faults]
        try:
            return yaml_edit.rewrite(self._content, manifest, pod.data), remarks
        except Refused:
            if not self._lenient:
                raise
        message = "cannot be edited in place, so it is rewritten without its comments and anchors"
        remarks.append(Finding("warning", "reformatted", message, manifest))
        return documents.dump(pod.data).encode(), remarks

    def _wired(self, needs: LaunchRequirements) -> Pod:
        if needs.image and needs.image.binary and self._unwired.binary_index > 0:
            image, wrapper = needs.image.ref, self._unwired.argv[0]
            message = f"{image} lacks {wrapper}, which this manifest runs the scheduler through"
            remedy = "Add that program to the image, or run the image as a second scheduler in a Deployment."
            raise refusal("image-unsupported", message, remedy=remedy)
        taken = {mount.get("mountPath") for mount in self._unwired.mounts} | {self._site.config_dir}
        for path in sorted(needs.mounts.keys() & taken):
            if self._unwired.host_path(path) != needs.mounts[path]:
                message = f"the scheduler's pod has something else mounted at {path}"
                remedy = "Choose another path in the pod."
                raise refusal("mount-taken", message, where="--mount", remedy=remedy)
        return pod_edit.wire(self._unwired, needs, self._site.config_dir, set(self._broken_mounts(needs)))

    def _already_meets(self, needs: LaunchRequirements, wanted: Pod) -> bool:
        """However it is spelt, since the distro may have written it from its own settings."""
        annotations = self._pod.annotations
        if pod_edit.HANDOVER in annotations or annotations.get(pod_edit.DIGEST) not in (None, needs.digest):
            return False
        configs = filter(None, map(needs.flags.get, pod_edit.PATH_FLAGS))
        paths = (*needs.files, *needs.mounts, *self._displaced.added_mounts, *configs)
        return pod_edit.runs_alike(self._pod, wanted, paths)

    def _broken_mounts(self, needs: LaunchRequirements) -> Iterator[str]:
        """Faulty mounts of the file that ours replaces; left in, they would keep the pod from starting."""
        for name in needs.flags.keys() & self._unwired.flags.keys() & set(pod_edit.PATH_FLAGS):
            mount = self._unwired.mount_over(self._unwired.flags[name])
            faulty = mount and any(pod_checks.volume_problems(self.host, self._unwired.volume_of(mount)))
            if mount and faulty and mount["mountPath"] == self._unwired.flags[name]:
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
        unwired = pod_edit.unwire(self._pod, recalled, folder)
        base = unwired.flags.get("config")
        if base and not unwired.host_path(base) and self.host.is_file(base):
            pod_edit.mount_file(unwired, base, "config")
        return recalled, unwired

    def _shadows(self) -> list[Finding]:
        return pod_checks.shadows(self.host, self._pod, self._site.manifest)

    def _find_version(self) -> tuple[KubeVersion | None, str]:
        if version := version_in_image(self._unwired.image or ""):
            return version, f"the image {self._unwired.image}"
        if version := running_version(self.program):
            return version, "the running scheduler"
        image = sibling_image(self.host, self._site.manifest)
        return version_in_image(image or ""), f"the control plane's image {image}"


def sibling_image(host: Host, manifest: str) -> str | None:
    """The image of another control-plane component on this node."""
    folder, ending = posixpath.dirname(manifest), posixpath.splitext(manifest)[1]
    for path in (f"{folder}/{name}{ending}" for name in SIBLINGS):
        try:
            return Pod.parse(host.read(path), path).image
        except Refused:
            continue
    return None


def repeated_config(args: list[str], node: Node, where: str) -> list[Finding]:
    """Only the last `--config` counts. One base ahead of ours is how some distros are wired."""
    configs = [flag.value for flag in flags.scan(args) if flag.name == "config"]
    base = node.base_flags.get("config") if node.wired else None
    findings = []
    for path in dict.fromkeys(path for path in configs if path not in (configs[-1], base)):
        message = f"--config is given more than once; {path} is ignored in favour of {configs[-1]}"
        merge = advise("Merge it: {}", command("apply", "-f", path))
        remedy = "Remove that flag." if path in node.config_files else merge
        findings.append(Finding("warning", "repeated-config", message, where, remedy))
    return findings
