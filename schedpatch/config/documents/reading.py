"""Find the scheduler document in a file as people save it."""

import re
import textwrap
from itertools import islice

from schedpatch.config.documents.parser import Document, parse
from schedpatch.config.documents.report import Report, choose_from, quote
from schedpatch.config.documents.tree import Map, Place, dig
from schedpatch.config.tables.versions import API_VERSIONS, GROUP, KIND, POLICY
from schedpatch.model import Refused, Source, refusal

POLICY_API_VERSIONS = ("v1", f"{GROUP}/v1")
_CONFIG_API_VERSIONS = {
    **{f"{GROUP}/{api}": api for api in API_VERSIONS},
    "componentconfig/v1alpha1": "v1alpha1",
}
_EMBEDDED = re.compile(
    rf"""kind["']?\s*:\s*["']?({KIND}|{POLICY})\b|^ *(extenders|profiles): *$""", re.MULTILINE
)


def read_first(source: Source, kind: str | None = None) -> Document:
    """What the scheduler would read: the first document, whatever follows. `kind` is its default kind."""
    document = _as_mapping(next(parse(source), None), Place(source.name))
    if kind:
        document.value.setdefault("kind", kind)
    return document


def read_pasted(source: Source, start: Place) -> Document:
    """The only document in a patch, out of its ConfigMap if it came in one."""
    text = textwrap.dedent(source.text.removeprefix("\ufeff").replace("\r\n", "\n"))
    filled = (document for document in parse(Source(source.name, text), start) if document.value is not None)
    documents = list(islice(filled, 2))
    if len(documents) > 1:
        first, second = (_describe(document) for document in documents)
        message = f"has a second document ({second}) after the first ({first}); the scheduler reads only one"
        remedy = "Keep only the scheduler's configuration in this file, or give each one its own -f."
        raise refusal("second-document", message, where=str(documents[1].place), remedy=remedy)
    document = _as_mapping(documents[0] if documents else None, start._replace(line=0))
    return _unwrap(document.value, text, start) if document.value.get("kind") == "ConfigMap" else document


def _describe(document: Document) -> str:
    kind = dig(document.value, "kind")
    return f"kind {kind}" if isinstance(kind, str) and re.fullmatch(r"\w{1,64}", kind) else "no kind"


def _as_mapping(document: Document | None, file: Place) -> Document:
    if document is None or document.value is None:
        remedy = f"Give it a {KIND} or a Policy."
        raise refusal("empty", "is empty, or starts with an empty document", where=str(file), remedy=remedy)
    if not isinstance(document.value, Map):
        remedy = "Check that this is the right file."
        if isinstance(document.value, list):
            remedy = "Put the list under the key it belongs to, such as `extenders:` or `profiles:`."
        message = f"is not a {KIND} or a Policy: its top level must be a mapping"
        raise refusal("wrong-type", message, where=str(document.place), remedy=remedy)
    return document


def _unwrap(config_map: Map, text: str, start: Place) -> Document:
    data = config_map["data"] if isinstance(config_map.get("data"), Map) else Map(config_map.place)
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    keys = [key for key, value in texts.items() if _EMBEDDED.search(value)] or list(texts)
    if len(keys) != 1:
        message = f"must hold one scheduler configuration; it has {', '.join(map(quote, keys)) or 'none'}"
        remedy = "Save the one you want as a file of its own."
        raise refusal("config-map", message, where=str(config_map.at("data")), remedy=remedy)
    line = data.at(keys[0]).line
    # Only a block scalar's lines are the file's lines.
    is_block = line and re.search(r":\s*\|", text.split("\n")[line - 1 :][0])
    inner = start._replace(line=line + 1) if is_block else start._replace(source=f"{start.source}[{keys[0]}]")
    return read_pasted(Source(inner.source, texts[keys[0]]), inner)


def is_policy(document: Map) -> bool:
    if "kind" in document:
        return bool(document["kind"] == POLICY)
    return "predicates" in document or "priorities" in document


def identify(document: Map, report: Report) -> str | None:
    """The document's format: an apiVersion, `POLICY`, or None for a fragment that does not say."""
    kind, api_version = document.get("kind", KIND), document.get("apiVersion")
    if kind not in (KIND, POLICY):
        message = f"is {quote(kind)}, which is not scheduler configuration"
        report.error("wrong-kind", document.at("kind"), message, choose_from(str(kind), (KIND, POLICY)))
        raise Refused(*report.errors)
    known = dict.fromkeys(POLICY_API_VERSIONS, POLICY) if is_policy(document) else _CONFIG_API_VERSIONS
    if api_version is not None and str(api_version) not in known:
        remedy = f"Use {POLICY_API_VERSIONS[0] if is_policy(document) else f'{GROUP}/v1'}."
        report.error("api-version", document.at("apiVersion"), f"{quote(api_version)} is not known", remedy)
    return POLICY if is_policy(document) else known.get(str(api_version))
