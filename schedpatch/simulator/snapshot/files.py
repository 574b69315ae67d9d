"""Reading objects from kubectl's JSON or YAML output, in any encoding that a shell may save it in."""

import codecs
import contextlib
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import yaml

from schedpatch.config.documents import encoding_of
from schedpatch.host import trace
from schedpatch.host.root import unreadable
from schedpatch.model import Refused, refusal
from schedpatch.simulator.snapshot import yaml_stream
from schedpatch.simulator.snapshot.objects import Objects, malformed
from schedpatch.simulator.snapshot.shapes import Kind

MAX_BYTES = 4 * 2**30
STDIN = "-"
_CHUNK_BYTES = 2**20
_JSON = re.compile(rb'\s*(?:\[|\{\s*["}])')


def read(path: str, kinds: Mapping[str, Kind]) -> Objects:
    name = "standard input" if path == STDIN else path
    objects, text = Objects(name, kinds), _as_utf8(path, name)
    try:
        documents: Iterable[bytes | msgspec.Raw] = (
            msgspec.json.Decoder(msgspec.Raw).decode_lines(text)  # Several, if commands were appended.
            if _JSON.match(text)
            else yaml_stream.documents(bytes(text))
        )
        for document in documents:
            objects.add(document)
    except msgspec.DecodeError as error:
        offset = re.search(r" \(byte (\d+)\)", str(error))
        line = text.count(b"\n", 0, int(offset[1]) if offset else len(text)) + 1
        problem = str(error).removeprefix("JSON is malformed: ").removesuffix(offset[0] if offset else "")
        raise malformed(f"is not valid JSON: {problem}", f"{name}:{line}") from None
    except yaml.MarkedYAMLError as error:
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        raise malformed(f"is not valid YAML: {error.problem}", where) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise malformed(f"cannot be parsed: {str(error).splitlines()[0]}", name) from None
    return objects


def _as_utf8(path: str, name: str) -> bytearray:
    if path == STDIN and (sys.stdin is None or sys.stdin.isatty()):
        raise refusal("unreadable", "nothing is piped in", where=name, remedy="Pipe a file in, or name it.")
    text, size = bytearray(), 0
    try:
        if path != STDIN and Path(path).stat().st_size > MAX_BYTES:
            raise _too_large(name)
        with (
            trace.timed("read", path=path),
            contextlib.nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file,
        ):
            chunk = file.read(_CHUNK_BYTES)
            decoder = codecs.getincrementaldecoder(encoding_of(chunk))()
            while chunk:
                if (size := size + len(chunk)) > MAX_BYTES:
                    raise _too_large(name)
                if "\0" in (decoded := decoder.decode(chunk)):
                    raise UnicodeError
                text += decoded.encode()
                chunk = file.read(_CHUNK_BYTES)
    except OSError as error:
        raise unreadable(name, error) from error
    except UnicodeError:
        message = "is not text in UTF-8, or in UTF-16 with a byte order mark"
        raise refusal("encoding", message, where=name, remedy="Unpack it, or save it as UTF-8.") from None
    return text


def _too_large(name: str) -> Refused:
    message = f"is larger than {MAX_BYTES // 2**30} GiB, the most that is read"
    remedy = "Leave out other kinds, or compact it with `jq -c`."
    return refusal("too-large", message, where=name, remedy=remedy)
