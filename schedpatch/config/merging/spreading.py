"""Keep the built-in spreading over hosts, which any list of default constraints would replace."""

from collections.abc import Iterable, Iterator

from schedpatch.config.convert import edits
from schedpatch.config.documents import Map, Place

PLUGIN = "PodTopologySpread"
OVER_HOSTS = {"maxSkew": 3, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway"}


def own_lists(layers: Iterable[Map]) -> set[str]:
    """Return the profiles whose built-in spreading something other than `--spread` has turned off."""
    return {
        name
        for name, args in _arguments(layers)
        if args.get("defaultingType") == "List" or args.get("defaultConstraints")
        if not is_from_option(args.place)
    }


def keep_host_spreading(config: Map, except_in: set[str]) -> None:
    for name, args in _arguments([config]):
        constraints = args.get("defaultConstraints", ())
        keys = [each.get("topologyKey") for each in constraints]
        if keys and name not in except_in and OVER_HOSTS["topologyKey"] not in keys:
            constraints.append(Map(constraints[0].place, **OVER_HOSTS))


def is_from_option(place: Place) -> bool:
    return place.source.startswith("--spread ") or place.part.startswith("spread[")


def _arguments(configs: Iterable[Map]) -> Iterator[tuple[str, Map]]:
    for profile in (each for config in configs for each in config.get("profiles", ())):
        yield profile.get("schedulerName", ""), edits.arguments(profile, PLUGIN)
