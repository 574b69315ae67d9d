"""Wiring for a static pod that its server writes afresh at every start, as on RKE2.

The manifest is edited so that only the scheduler restarts. A drop-in makes the server generate the same.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from schedpatch.config import flags
from schedpatch.host.root import Host
from schedpatch.model import Displaced, Finding, KubeVersion, Needs, Swap, refusal
from schedpatch.wiring import embedded, prestart_hook, server_binary, server_edit
from schedpatch.wiring.kubelet import Kubelet
from schedpatch.wiring.protocol import Hints, Rewiring
from schedpatch.wiring.server_settings import SCHEDULER_ARG, ServerSettings
from schedpatch.wiring.static_pod import Site, StaticPod, sibling_image

FILE_MOUNTS_SINCE = {27: 13, 28: 9, 29: 4}
"""The patch release of each minor from which an extra mount can be a file."""


class GeneratedPod:
    def __init__(
        self, host: Host, site: Site, kubelet: Kubelet, settings: ServerSettings, hints: Hints
    ) -> None:
        self._host, self._settings = host, settings
        version = hints.version or (server_binary.version(host, settings) if hints.starting else None)
        recalled = _as_regenerated(hints.displaced, sibling_image(host, site.manifest))
        self._pod = StaticPod(host, site, kubelet, replace(hints, version=version, displaced=recalled))
        node = self._pod.node
        self._own = server_edit.unwired(settings, node.own_files)
        self.supervisor = self._pod.supervisor
        self.node = replace(
            node,
            wiring_files=(*node.wiring_files, *embedded.watched_files(settings)),
            # A base that was named since the last start is the one that the next start would use.
            own_flags=node.own_flags | _only("config", flags.effective(self._own.scheduler_args())),
        )

    def host_path(self, path: str) -> str | None:
        return self._pod.host_path(path)

    def faults(self) -> list[Finding]:
        return self._pod.faults() + self._settings.faults()

    def rewire(self, needs: Needs | None, *, config_changed: bool) -> Rewiring:
        service = self._settings.service
        wanted = (
            self._own
            if needs is None
            else server_edit.with_drop_in(self._own, self._keys(needs), self.node.version)
        )
        manifest = self._pod.rewire(needs, config_changed=config_changed)
        lasting = server_edit.edits_between(self._settings, wanted)
        hook = prestart_hook.edits(self._host, service, wanted=needs is not None)
        # This server is not restarted, so a fault in its files does not stand in the way.
        faults = (replace(fault, severity="warning", forceable=False) for fault in self._settings.faults())
        warnings = (*faults, *(prestart_hook.warnings(self._host, service) if needs else ()))
        return replace(
            manifest, edits=(*lasting, *hook, *manifest.edits), findings=manifest.findings + warnings
        )

    def _keys(self, needs: Needs) -> dict[str, Any]:
        program = self._settings.program
        if needs.cluster_dns:
            raise embedded.no_cluster_dns(f"{program} has no setting for the scheduler's dnsPolicy")
        keys: dict[str, Any] = {f"{SCHEDULER_ARG}+": server_edit.items_for(needs, self._own)}
        if mounts := self._extra_mounts(needs):
            keys["kube-scheduler-extra-mount+"] = [f"{path}:{path}:ro" for path in mounts]
        if image := needs.image:
            if image.needs_root:
                raise refusal(
                    "image-unsupported",
                    f"{image.ref} runs as a user who cannot read the scheduler's credentials, "
                    f"and {program} has no setting for runAsUser",
                    remedy="Rebuild it with `USER 0`, or run it as a second scheduler in a Deployment.",
                )
            keys["kube-scheduler-image"] = image.ref
        return keys

    def _extra_mounts(self, needs: Needs) -> list[str]:
        """Files that the server would not mount by itself. Mounting one twice invalidates the pod."""
        added = self._pod.rewire(needs, config_changed=True).displaced.added_mounts if needs.files else ()
        mounts = [path for path in added if path not in needs.flags.values()]
        version = self.node.known_version()
        too_old = version < KubeVersion(27) or version.patch < FILE_MOUNTS_SINCE.get(version.minor, 0)
        if mounts and (too_old or ":" in "".join(mounts)):
            raise refusal(
                "mount-unsupported",
                f"{self._settings.program} {version} cannot mount {mounts[0]} into the scheduler's pod",
                remedy="Put the contents in the extender's caData, certData and keyData instead.",
            )
        return mounts


def _as_regenerated(displaced: Displaced, stock_image: str | None) -> Displaced:
    """In a regenerated manifest our flags stand beside the user's, and an upgrade may have come between."""
    fields = {}
    if image := displaced.fields.get("image"):
        same_build = stock_image and str(image.theirs).rpartition(":")[0] == stock_image.rpartition(":")[0]
        fields["image"] = Swap(image.ours, stock_image if same_build else image.theirs)
    added = {name: Swap(swap.ours, None) for name, swap in displaced.flags.items()}
    return Displaced(added, fields, displaced.added_mounts)


def _only(name: str, values: dict[str, str]) -> dict[str, str]:
    return {name: values[name]} if name in values else {}
