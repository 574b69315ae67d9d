"""A stand-in for the volume controller, for the new claims that do not wait for a pod."""

import json
from collections.abc import Iterator

from schedpatch.config.documents import dig
from schedpatch.simulator import admission, resources, selectors, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.snapshot.objects import Objects, set_uid_and_version


class Claims:
    def __init__(self, cluster: Objects) -> None:
        self._cluster = cluster
        free = [each for each in cluster[volumes.VOLUMES].values() if each["status"]["phase"] == "Available"]
        self._free = sorted(free, key=_capacity)
        self._reserved = {
            f"{dig(holder, 'namespace')}/{dig(holder, 'name')}": each
            for each in free
            if (holder := each["spec"].get("claimRef"))
        }
        self._suiting: dict[str, Iterator[Object]] = {}
        """For each kind of claim, the volumes that it has yet to look at."""

    def _free_volume(self, claim: Object) -> Object | None:
        """Return the volume that is kept for the claim, or else the smallest free one that suits it."""
        wanted = claim["spec"]
        suiting = self._suiting.setdefault(
            json.dumps(wanted), (each for each in self._free if _suits(each, wanted))
        )
        return self._reserved.get(key_of(claim)) or next(suiting, None)

    def add(self, claim: Object) -> None:
        """Add a claim unless it exists, with a free or a new volume."""
        cluster = self._cluster
        if key_of(claim) in cluster[volumes.CLAIMS]:
            return
        set_uid_and_version(claim["metadata"], volumes.CLAIMS)
        admission.admit_claim(claim, cluster)
        storage_class = cluster["storageclasses"].get(f"/{claim['spec'].get('storageClassName')}", {})
        volume = cluster[volumes.VOLUMES].get(f"/{claim['spec'].get('volumeName')}")
        if not volume and storage_class.get("volumeBindingMode") != "WaitForFirstConsumer":
            volume = self._free_volume(claim)
            if not volume and (driver := storage_class.get("provisioner")) not in (
                None,
                volumes.NO_PROVISIONER,
            ):
                volume = volumes.provisioned(claim, driver)
        if volume:
            volume["spec"]["claimRef"], volume["status"] = volumes.reference_to(claim), {"phase": "Bound"}
            cluster[volumes.VOLUMES][key_of(volume)] = volume
        cluster[volumes.CLAIMS][key_of(claim)] = volumes.bound(claim, volume) if volume else claim


def _suits(volume: Object, wanted: Object) -> bool:
    spec = volume["spec"]
    return (
        not spec.get("claimRef")
        and (spec.get("storageClassName") or "") == wanted.get("storageClassName", "")
        and spec["volumeMode"] == wanted["volumeMode"]
        and all(mode in (spec.get("accessModes") or ()) for mode in wanted.get("accessModes", ()))
        and selectors.selects(wanted.get("selector", {}), volume["metadata"].get("labels", {}))
        and _capacity(volume) >= resources.amount(wanted.get("resources", {}).get("requests", {}), "storage")
    )


def _capacity(volume: Object) -> int:
    return resources.amount(volume["spec"].get("capacity", {}), "storage")
