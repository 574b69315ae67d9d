"""Placing a pod through the extenders that see every pod, with the calls that the scheduler would make.

This needs neither the lead nor a scheduler binary, so any node can prove its own extenders.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from schedpatch.cluster import canary
from schedpatch.cluster.connect import Connect
from schedpatch.cluster.errors import ApiError
from schedpatch.config.documents import dig, mappings_in
from schedpatch.config.tables.schema import DEFAULT_PROFILE
from schedpatch.host import Deadline, http
from schedpatch.simulator.cluster import Object
from schedpatch.simulator.synthetic import SyntheticPod
from schedpatch.verify import extenders
from schedpatch.verify.client import Client
from schedpatch.verify.extenders import Extender

FIRST_NODES = 100
"""How many nodes to try first. The rest are fetched only if a pod fits on none of these."""
MAX_CALL_SECONDS = 10
BOUND_SECONDS = 5
"""How long the pod may lack a node after the extender said that it has one."""
ListNodes = Callable[[int | None], list[Object]]
_POD = SyntheticPod("schedpatch-rehearsal-0", DEFAULT_PROFILE, replicated=False, tolerant=True).pod()


class ExtenderFailed(Exception):
    def __init__(self, extender: Extender, problem: str) -> None:
        super().__init__(f"the extender at {extender.get('urlPrefix')} {problem}")
        self.extender = extender


class _NoNodes(ExtenderFailed):
    pass


def filters(in_config: Sequence[Extender]) -> list[Extender]:
    return [each for each in in_config if each.get("filterVerb") and extenders.sees_every_pod(each)]


def passing_nodes(
    client: Client,
    in_config: Sequence[Extender],
    list_nodes: ListNodes,
    pod: Object = _POD,
    excused: Collection[Extender] = (),
) -> list[str]:
    """Return the nodes that every filter allows. Raises `ExtenderFailed`, unless it is `excused`."""

    def among(nodes: list[Object]) -> list[str]:
        for extender in filters(in_config) if nodes else ():
            try:
                nodes = _filter(client, extender, pod, nodes)
            except ExtenderFailed as failure:
                is_skipped = extender.get("ignorable") and not isinstance(failure, _NoNodes)
                if not (is_skipped or extender in excused):
                    raise
        return [each["metadata"]["name"] for each in nodes]

    first = list_nodes(FIRST_NODES)
    try:
        return among(first)
    except _NoNodes:
        if len(first) < FIRST_NODES:
            raise
    return among(list_nodes(None))


def bind_canary(
    client: Client,
    in_config: Sequence[Extender],
    connect: Connect,
    *,
    has_lease: bool,
    excused: Collection[Extender] = (),
) -> ExtenderFailed | None:
    """Have the extender that binds every pod bind a real one. Raises `ExtenderFailed` or `ApiError`.

    A failure that the scheduler would pass over, by binding the pod itself, is returned.
    """
    binder = next(filter(extenders.binds_every_pod, in_config))
    with connect() as api, canary.created(api, canary.UNSERVED_PROFILE, (), has_lease=has_lease) as sent:
        # A binder may bind only a pod that its filter has seen.
        nodes = passing_nodes(client, in_config, api.nodes, sent.pod, excused)
        if not nodes:
            raise ApiError("the cluster has no nodes")
        pod = sent.pod["metadata"]
        arguments = {"PodName": pod["name"], "PodNamespace": pod["namespace"], "PodUID": pod["uid"]}
        try:
            _call(client, binder, binder["bindVerb"], arguments | {"Node": nodes[0]})
        except ExtenderFailed as failure:
            if extenders.is_required(binder, client.version):
                raise
            return failure
        if not Deadline(BOUND_SECONDS).until(sent.decision):
            raise ExtenderFailed(binder, "says that it bound a pod, which still has no node")
    return None


def _filter(client: Client, extender: Extender, pod: Object, nodes: list[Object]) -> list[Object]:
    by_name, sends_names = (
        {each["metadata"]["name"]: each for each in nodes},
        extender.get("nodeCacheCapable"),
    )
    offered: Object = {"NodeNames": list(by_name)} if sends_names else {"Nodes": {"items": nodes}}
    result = _call(client, extender, extender["filterVerb"], {"Pod": pod} | offered)
    names = result.get("nodenames") if sends_names else None
    if not isinstance(names, list):
        names = [dig(each, "metadata", "name") for each in mappings_in(dig(result, "nodes", "items"))]
    if allowed := [node for name, node in by_name.items() if name in names]:
        return allowed
    raise _NoNodes(extender, "turns down every node, even for a pod that asks for nothing")


def _call(client: Client, extender: Extender, verb: str, body: Object) -> dict[str, Any]:
    """Return the result with its keys in lower case, since Go matches them in any."""
    limit = MAX_CALL_SECONDS if extenders.blocks_every_pod(extender) else extenders.TIMEOUT_SECONDS
    try:
        reply = extenders.send(client, extender, verb, body, min(extenders.timeout_of(extender), limit))
    except (http.Unreachable, ValueError) as error:
        raise ExtenderFailed(extender, f"does not answer /{verb}: {error}") from error
    if reply.status != 200:
        raise ExtenderFailed(extender, f"answers /{verb} with code {reply.status}")
    if not extenders.is_json(reply.body):
        raise ExtenderFailed(extender, f"answers /{verb} with something other than JSON")
    result = {key.lower(): value for key, value in reply.json().items()}
    if error_text := result.get("error"):
        raise ExtenderFailed(extender, f"answers /{verb} with an error: {str(error_text)[:500]}")
    return result
