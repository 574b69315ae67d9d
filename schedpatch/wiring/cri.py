"""Removing a deleted pod's exited containers, through the container runtime's own API.

The kubelet does this too, but sometimes only a minute later. A manifest that comes back before then has
its old uid, so the kubelet takes the leftover for a crash and backs off, for longer each time.

Many nodes have no crictl, and a gRPC library is a large compiled dependency. These two calls are
small enough to spell out.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path

TIMEOUT_SECONDS = 2
API_VERSIONS = ("v1", "v1alpha2")
_EXITED = b"\x08\x02"  # ContainerStateValue{state: CONTAINER_EXITED}
_GRPC_HEADER_BYTES = 5


def remove_exited(socket: Path, pod_uids: Iterable[str]) -> None:
    """Best effort: failing costs only time."""
    import httpx2  # Kept off the start-up path of read-only commands.

    transport = httpx2.HTTPTransport(uds=str(socket), http1=False, http2=True, verify=False)
    client = httpx2.Client(transport=transport, timeout=TIMEOUT_SECONDS, trust_env=False)

    def call(api: str, method: str, message: bytes) -> bytes:
        return client.post(
            f"http://localhost/runtime.{api}.RuntimeService/{method}",
            content=len(message).to_bytes(_GRPC_HEADER_BYTES, "big") + message,
            headers={"content-type": "application/grpc", "te": "trailers"},
        ).content

    with client, contextlib.suppress(httpx2.HTTPError, IndexError):
        for uid in pod_uids:
            label = _field(1, b"io.kubernetes.pod.uid") + _field(2, uid.encode())
            wanted = _field(1, _field(2, _EXITED) + _field(4, label))
            for api in API_VERSIONS:
                if reply := call(api, "ListContainers", wanted):
                    for container in _first_fields(reply[_GRPC_HEADER_BYTES:]):
                        call(api, "RemoveContainer", _field(1, next(_first_fields(container), b"")))
                    break


def _field(number: int, content: bytes) -> bytes:
    """A protobuf string or message of under 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def _first_fields(message: bytes) -> Iterator[bytes]:
    """The leading occurrences of field 1: a reply's containers, or a container's id."""
    position = 0
    while message[position : position + 1] == b"\x0a":
        length = shift = 0
        while True:
            position += 1
            length |= (message[position] & 0x7F) << shift
            shift += 7
            if message[position] < 0x80:
                break
        yield message[position + 1 : position + 1 + length]
        position += 1 + length
