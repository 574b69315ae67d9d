"""Reading objects from kubectl's JSON or YAML output, in any encoding that a shell may save it in."""

import codecs
import contextlib
import os
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
import yaml

from schedpatch.config.documents import ENDINGS, encoding_of
from schedpatch.host import trace
from schedpatch.host.root import unreadable
from schedpatch.model import Finding, Refused, refusal
from schedpatch.model.wording import some
from schedpatch.simulator.snapshot import yaml_stream
from schedpatch.simulator.snapshot.objects import Objects, malformed
from schedpatch.simulator.snapshot.shapes import Kind

MAX_BYTES = 4 * 2**30
STDIN = "-"
_CHUNK_BYTES = 2**20
_DUMPED_LOG = re.compile(rb"^==== START logs for .*?(==== END logs for [^\n]*|\Z)", re.MULTILINE | re.DOTALL)
_JSON = re.compile(rb'\s*(?:\[|\{\s*["}])')


def read(path: str, kinds: Mapping[str, Kind]) -> Objects:
    read_into(objects := Objects("", kinds), path)
    return objects


def read_into(objects: Objects, path: str) -> None:
    """Add a file's objects, or as kubectl does, those of the JSON and YAML files directly in a folder."""
    paths = _files_in(path, objects) if path != STDIN and os.path.isdir(path) else [path]  # noqa: PTH112
    for each in paths:
        _read_file(objects, each)
    objects.source = objects.source if path == STDIN else path


def _files_in(folder: str, objects: Objects) -> list[str]:
    try:
        entries = sorted(each for each in Path(folder).iterdir() if not each.name.startswith("."))
        paths, inner = (
            [each for each in entries if each.suffix.lower() in ENDINGS and each.is_file()],
            [each.name for each in entries if each.is_dir()],
        )
    except OSError as error:
        raise unreadable(folder, error) from error
    if any(each.stem in ("kustomization", "Chart") for each in paths):
        remedy = "Pipe in what `kubectl kustomize` or `helm template` makes of it, and give - as the file."
        raise refusal("unreadable", "is a kustomization or a chart", where=folder, remedy=remedy)
    if not paths:
        message = f"has no file that ends in {', '.join(ENDINGS)}"
        raise refusal(
            "unreadable", message, where=folder, remedy="Name the folder that holds the files themselves."
        )
    if inner:
        objects.findings.append(
            Finding(
                "warning",
                "not-read",
                f"its folders are not read: {some(inner)}",
                folder,
                "Give each one too.",
            )
        )
    return list(map(str, paths))


def _read_file(objects: Objects, path: str) -> None:
    objects.source = name = "standard input" if path == STDIN else path
    text = _as_utf8(path, name)
    if b"==== START logs for " in text:
        text = bytearray(_DUMPED_LOG.sub(b"" if _JSON.match(text) else b"---", text))
        message = (
            "is from `kubectl cluster-info dump`, which covers only two namespaces unless it is given -A"
        )
        objects.findings.append(
            Finding("warning", "incomplete", message, name, "`kubectl get -A` gives volumes too.")
        )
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
