"""Removing a deleted pod's exited containers, through the container runtime's own API.

The kubelet does this too, but sometimes only a minute later. A manifest that comes back before then has
its old uid, so the kubelet takes the leftover for a crash and backs off, for longer each time.
crictl is not used because many nodes lack it.
"""

import asyncio
import contextlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from pure_protobuf.annotations import Field
from pure_protobuf.message import BaseMessage

from schedpatch.host import trace

TIMEOUT_SECONDS = 2
API_VERSIONS = ("v1", "v1alpha2")
EXITED = 2
_FAILURES = (GRPCError, ProtocolError, StreamTerminatedError, OSError, asyncio.TimeoutError)


# The parts of k8s.io/cri-api that are used.
@dataclass
class Container(BaseMessage):
    """A container. With only its id set, it also serves as a RemoveContainerRequest."""

    id: Annotated[str, Field(1)] = ""
    state: Annotated[int | None, Field(6)] = None


@dataclass
class Containers(BaseMessage):
    containers: Annotated[list[Container], Field(1)] = field(default_factory=list)


@dataclass
class Label(BaseMessage):
    key: Annotated[str, Field(1)]
    value: Annotated[str, Field(2)]


@dataclass
class Filter(BaseMessage):
    label: Annotated[Label, Field(4)]


@dataclass
class ListRequest(BaseMessage):
    filter: Annotated[Filter, Field(1)]


class Codec(CodecBase):
    __content_subtype__ = "proto"

    def encode(self, message: BaseMessage, message_type: Any) -> bytes:
        return bytes(message)

    def decode(self, data: bytes, message_type: type[BaseMessage]) -> BaseMessage:
        return message_type.loads(data)


def remove_exited(socket: Path, pod_uids: Iterable[str]) -> None:
    """Remove the pods' exited containers. Errors are ignored, since they only slow the restart."""
    for api in API_VERSIONS:
        # In a thread, since a caller of the Python API may have an event loop running in its own.
        with contextlib.suppress(*_FAILURES), ThreadPoolExecutor() as pool:
            pool.submit(asyncio.run, _remove_exited(socket, api, pod_uids)).result()
            break


async def _remove_exited(socket: Path, api: str, pod_uids: Iterable[str]) -> None:
    async with Channel(path=str(socket), codec=Codec()) as channel:

        async def call(name: str, request: BaseMessage) -> Containers:
            path = f"/runtime.{api}.RuntimeService/{name}"
            with trace.timed("request", method=path, url=f"unix://{socket}"):
                method = UnaryUnaryMethod(channel, path, type(request), Containers)
                return await method(request, timeout=TIMEOUT_SECONDS)

        for uid in pod_uids:
            listed = await call("ListContainers", ListRequest(Filter(Label("io.kubernetes.pod.uid", uid))))
            for container in listed.containers:
                if container.state == EXITED:
                    await call("RemoveContainer", Container(container.id))
