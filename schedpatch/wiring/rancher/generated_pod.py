"""Wiring for a static pod whose manifest the server regenerates at every start, as on RKE2.

The manifest is edited so that only the scheduler restarts. A drop-in makes the server generate the same.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from schedpatch.config import documents
from schedpatch.config.tables.versions import same_image, split_image
from schedpatch.host import Host
from schedpatch.model import Displaced, Finding, KubeVersion, LaunchRequirements, Swap, refusal
from schedpatch.wiring.protocol import Hints, Rewiring, Wiring, no_cluster_dns
from schedpatch.wiring.rancher import embedded, server_binary, server_edit, unread_settings
from schedpatch.wiring.rancher.server_settings import SCHEDULER_ARG, ServerSettings, supervisor_for
from schedpatch.wiring.service import prestart_hook
from schedpatch.wiring.staticpod.kubelet import Kubelet
from schedpatch.wiring.staticpod.pod_edit import PATH_FLAGS
from schedpatch.wiring.staticpod.wiring import PodLayout, StaticPod, control_plane_image

EXTRA_MOUNT = "kube-scheduler-extra-mount"
IMAGE = "kube-scheduler-image"
CIS_NAMESPACES = ("kube-system", "default", "kube-public")
STOCK_IMAGE = "rancher/hardened-kubernetes"
FILE_MOUNTS_SINCE = {27: 13, 28: 9, 29: 4}
"""The patch release of each minor from which an extra mount can be a file."""


@dataclass(frozen=True)
class GeneratingServer:
    """What was detected about the server that writes the manifest."""

    settings: ServerSettings
    built_in_flags: Mapping[str, str]


class GeneratedPod(Wiring):
    def __init__(
        self, host: Host, layout: PodLayout, kubelet: Kubelet, server: GeneratingServer, hints: Hints
    ) -> None:
        self.host, self._settings = host, server.settings
        settings = server.settings
        self._unwired = server_edit.unwired(settings, layout.config_dir)
        self._is_missing = not host.exists(layout.manifest)  # rke2-killall.sh deletes it.
        asks_binary = hints.starting or self._is_missing
        version = hints.version or (server_binary.version(host, settings) if asks_binary else None)
        if self._is_missing:
            version = version or hints.recorded_version
            layout = replace(layout, expected_manifest=_expected_manifest(host, server, version))
        stock_image = _stock_image(hints.displaced, control_plane_image(host, layout.manifest))
        regenerated = _displaced_by_drop_in(server, self._unwired, stock_image)
        self._pod = StaticPod(host, layout, kubelet, replace(hints, version=version, displaced=regenerated))
        node = self._pod.node
        self.supervisor, self.program = self._pod.supervisor, self._pod.program
        base_flags = dict(node.base_flags)
        # A base that was named since the last start is the one that the next start would use.
        if (base := self._unwired.scheduler_flags().get("config")) is not None:
            base_flags["config"] = base
        wiring_files = (*node.wiring_files, *embedded.watched_files(settings))
        in_settings = base_flags.keys() & set(PATH_FLAGS) <= self._unwired.scheduler_flags().keys()
        self.node = replace(
            node,
            wiring_files=wiring_files,
            base_flags=base_flags,
            offers_cluster_dns=False,
            base_is_in_settings=in_settings,
            closed_namespaces=CIS_NAMESPACES if (settings.value("profile") or "").startswith("cis") else (),
        )

    def host_path(self, path: str) -> str | None:
        return self._pod.host_path(path)

    def faults(self) -> list[Finding]:
        return self._pod.faults() + self._missing_manifest() + self._settings.faults()

    def _missing_manifest(self) -> list[Finding]:
        name, manifest = self._settings.service.name, self.node.wiring_files[0]
        message, remedy = f"is missing until {name} next starts", f"Run `systemctl restart {name}`."
        return [Finding("warning", "no-manifest", message, manifest, remedy)] if self._is_missing else []

    def unread_settings(self) -> list[Finding]:
        return unread_settings.find(self.host, self._settings)

    def starting_server(self) -> str | None:
        is_starting = supervisor_for(self.host, self._settings).is_starting()
        return self._settings.service.name if is_starting else None

    def rewire(self, needs: LaunchRequirements | None, *, config_changed: bool) -> Rewiring:
        wanted = self._unwired if needs is None else self._wired(needs)
        manifest = self._pod.rewire(needs, config_changed=config_changed)
        if self._is_missing:
            manifest = Rewiring((), False, manifest.displaced, tuple(self._missing_manifest()))
        settings_edits = server_edit.edits_between(self._settings, wanted)
        hook = prestart_hook.rewire(self.host, self._settings.service, wanted=needs is not None)
        # This server is not restarted, so a fault in its files does not stand in the way.
        faults = (replace(fault, severity="warning", forceable=False) for fault in self._settings.faults())
        findings = (*manifest.findings, *self._check_probes_unchanged(manifest), *faults, *hook.findings)
        return replace(manifest, edits=(*settings_edits, *hook.edits, *manifest.edits), findings=findings)

    def _check_probes_unchanged(self, manifest: Rewiring) -> list[Finding]:
        if not (manifest.edits and any("Probe." in name for name in manifest.displaced.fields)):
            return []
        message = (
            f"{self._settings.program} points the scheduler's probes at localhost:10259 whenever it starts"
            ", after which the kubelet would keep killing a scheduler that listens elsewhere"
        )
        remedy = "Keep the port, and a bind-address of 127.0.0.1 or 0.0.0.0."
        return [Finding("error", "probes-fixed", message, remedy=remedy, forceable=True)]

    def _wired(self, needs: LaunchRequirements) -> ServerSettings:
        program = self._settings.program
        if needs.cluster_dns:
            raise no_cluster_dns(f"{program} has no setting for the scheduler's dnsPolicy")
        keys: dict[str, Any] = {f"{SCHEDULER_ARG}+": server_edit.scheduler_arg_items(needs, self._unwired)}
        if mounts := self._extra_mounts(needs):
            keys[f"{EXTRA_MOUNT}+"] = [f"{needs.mounts.get(path, path)}:{path}:ro" for path in mounts]
        if image := needs.image:
            if image.needs_root:
                raise refusal(
                    "image-unsupported",
                    f"{image.ref} runs as a user who cannot read the scheduler's credentials, "
                    f"and {program} has no setting for runAsUser",
                    remedy="Rebuild it with `USER 0`, or run it as a second scheduler in a Deployment.",
                )
            if image.binary not in (None, "kube-scheduler", "/bin/kube-scheduler"):
                message = f"{program} always runs kube-scheduler from the image's PATH, not {image.binary}"
                remedy = "Rebuild the image with the program there."
                raise refusal("image-unsupported", message, remedy=remedy)
            keys[IMAGE] = image.ref
        return server_edit.with_drop_in(self._unwired, keys, self.node.version)

    def _extra_mounts(self, needs: LaunchRequirements) -> list[str]:
        """Return the files that the server would not mount by itself. A duplicate mount breaks the pod."""
        if not (needs.files or needs.mounts):
            return []
        added = self._pod.rewire(needs, config_changed=True).displaced.added_mounts
        mounts = [path for path in added if path not in needs.flags.values()]
        version = self.node.known_version()
        too_old = version < KubeVersion(27) or version.patch < FILE_MOUNTS_SINCE.get(version.minor, 0)
        if mounts and (too_old or ":" in "".join(mounts)):
            message = f"{self._settings.program} {version} cannot mount {mounts[0]} into the scheduler's pod"
            remedy = "Put the contents in the extender's caData, certData and keyData instead."
            raise refusal("mount-unsupported", message, remedy=remedy)
        return mounts


def _expected_manifest(host: Host, server: GeneratingServer, version: KubeVersion | None) -> bytes:
    """Return the parts that matter here of the manifest that the server writes at its next start."""
    settings = server.settings
    flags = {**server.built_in_flags, **settings.scheduler_flags()}
    mounts = {path: path for path in flags.values() if path.startswith("/") and host.is_file(path)}
    for item in settings.items(EXTRA_MOUNT):
        source, path, *_ = *item.value.split(":"), item.value
        mounts[path] = source
    container = {
        "name": "kube-scheduler",
        "image": settings.value(IMAGE) or f"{STOCK_IMAGE}:v{version}",
        "command": ["kube-scheduler"],
        "args": [
            *(
                f"--{name}={value}"
                for name, value in server.built_in_flags.items()
                if name not in settings.scheduler_flags()
            ),
            *settings.scheduler_args(),
        ],
        "volumeMounts": [{"name": f"file{index}", "mountPath": path} for index, path in enumerate(mounts)],
    }
    volumes = [
        {"name": f"file{index}", "hostPath": {"path": path}} for index, path in enumerate(mounts.values())
    ]
    metadata = {"name": "kube-scheduler", "namespace": "kube-system"}
    pod = {"kind": "Pod", "metadata": metadata, "spec": {"containers": [container], "volumes": volumes}}
    return documents.dump(pod).encode()


def _displaced_by_drop_in(
    server: GeneratingServer, unwired: ServerSettings, stock_image: str | None
) -> Displaced:
    """Return what our drop-in changes in a generated manifest, which has no annotation to record that."""
    ours = server_edit.only_our_drop_in(server.settings)
    # Our flag is added after a user's flag of the same name, but replaces a built-in one.
    theirs = unwired.scheduler_flags()
    replaced = {name: value for name, value in server.built_in_flags.items() if name not in theirs}
    added = {name: Swap(value, replaced.get(name)) for name, value in ours.scheduler_flags().items()}
    image, their_image = ours.value(IMAGE), unwired.value(IMAGE) or stock_image
    mounts = tuple(item.value.partition(":")[2].removesuffix(":ro") for item in ours.items(EXTRA_MOUNT))
    return Displaced(added, {"image": Swap(image, their_image)} if image and their_image else {}, mounts)


def _stock_image(recorded: Displaced, other: str | None) -> str | None:
    """Return the scheduler's original image. The components share one, and another's is the most current."""
    swap = recorded.fields.get("image")
    if swap is None or (other and same_image(split_image(str(swap.theirs))[0], split_image(other)[0])):
        return other
    return str(swap.theirs)
