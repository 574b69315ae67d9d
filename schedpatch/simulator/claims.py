"""A stand-in for the volume controller, for the new claims that do not wait for a pod."""

from collections.abc import Iterable

from schedpatch.config.documents import dig
from schedpatch.simulator import admission, resources, selectors, volumes
from schedpatch.simulator.cluster import Object, key_of
from schedpatch.simulator.snapshot.objects import Objects, set_uid_and_version


class Claims:
    def __init__(self, cluster: Objects) -> None:
        self._cluster = cluster
        self._free = {
            key: each
            for key, each in cluster[volumes.VOLUMES].items()
            if each["status"]["phase"] == "Available"
        }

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
            volume = _free_volume(claim, self._free.values())
            if not volume and (driver := storage_class.get("provisioner")) not in (
                None,
                volumes.NO_PROVISIONER,
            ):
                volume = volumes.provisioned(claim, driver)
        if volume:
            self._free.pop(key_of(volume), None)
            volume["spec"]["claimRef"], volume["status"] = volumes.reference_to(claim), {"phase": "Bound"}
            cluster[volumes.VOLUMES][key_of(volume)] = volume
        cluster[volumes.CLAIMS][key_of(claim)] = volumes.bound(claim, volume) if volume else claim


def _free_volume(claim: Object, candidates: Iterable[Object]) -> Object | None:
    """Return the volume that is kept for the claim, or else the smallest free one that suits it."""
    wanted, name = claim["spec"], claim["metadata"]["name"]
    size = resources.amount(wanted.get("resources", {}).get("requests", {}), "storage")

    def is_reserved(volume: Object) -> bool:
        holder = volume["spec"].get("claimRef")
        return (dig(holder, "namespace"), dig(holder, "name")) == (claim["metadata"]["namespace"], name)

    def suits(volume: Object) -> bool:
        spec = volume["spec"]
        return (
            not spec.get("claimRef")
            and volume["status"]["phase"] == "Available"
            and (spec.get("storageClassName") or "", spec["volumeMode"])
            == (wanted.get("storageClassName", ""), wanted["volumeMode"])
            and all(mode in (spec.get("accessModes") or ()) for mode in wanted.get("accessModes", ()))
            and selectors.selects(wanted.get("selector", {}), volume["metadata"].get("labels", {}))
            and _capacity(volume) >= size
        )

    usable = (each for each in candidates if is_reserved(each) or suits(each))
    return min(usable, key=lambda each: (not is_reserved(each), _capacity(each)), default=None)


def _capacity(volume: Object) -> int:
    return resources.amount(volume["spec"].get("capacity", {}), "storage")
