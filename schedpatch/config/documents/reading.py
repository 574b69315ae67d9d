"""Find the scheduler document in a file as people save it."""

import re
import textwrap
from typing import NamedTuple

from schedpatch.config.documents.parser import Document, parse
from schedpatch.config.documents.report import Report, choose_from, quote
from schedpatch.config.documents.tree import Map, Place, dig, mappings_in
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


class Pasted(NamedTuple):
    documents: list[Document]
    """A config, a Policy, or one of each."""
    others: int = 0
    """How many other Kubernetes objects came with them."""


def read_pasted(source: Source, start: Place) -> Pasted:
    """The scheduler's documents in a patch, out of any ConfigMap, List or vendor's manifest."""
    text = textwrap.dedent(source.text.removeprefix("\ufeff").replace("\r\n", "\n"))
    objects = [each for document in parse(Source(source.name, text), start) for each in _items(document)]
    if len(objects) < 2:
        only = _as_mapping(objects[0] if objects else None, start._replace(line=0))
        if only.value.get("kind") != "ConfigMap":
            return Pasted([only])
    found = [_held_by(each, text, start, alone=len(objects) == 1) for each in objects]
    documents = [document for held in found for document in held]
    if not documents:
        message = f"holds no {KIND} and no Policy, by itself or in a ConfigMap"
        raise refusal("config-map", message, where=source.name, remedy="Check that this is the right file.")
    for is_a_policy in (False, True):
        if len(rivals := [each for each in documents if is_policy(each.value) == is_a_policy]) > 1:
            first, second = (_describe(document) for document in rivals[:2])
            message = (
                f"has a second document ({second}) after the first ({first}); the scheduler reads only one"
            )
            remedy = "Save the one you want as a file of its own, or give each one its own -f."
            raise refusal("second-document", message, where=str(rivals[1].place), remedy=remedy)
    return Pasted(documents, found.count([]))


def _items(document: Document) -> list[Document]:
    kind, items = dig(document.value, "kind"), dig(document.value, "items")
    if isinstance(kind, str) and kind.endswith("List") and isinstance(items, list):
        return [Document(item, item.place) for item in mappings_in(items)]
    return [] if document.value is None else [document]


def _held_by(document: Document, text: str, start: Place, *, alone: bool) -> list[Document]:
    if dig(document.value, "kind") != "ConfigMap":
        return [] if _is_foreign(document.value) else [_as_mapping(document, document.place)]
    data = document.value["data"] if isinstance(document.value.get("data"), Map) else Map(document.place)
    texts = {
        key: value for key, value in data.items() if isinstance(value, str) and not _is_script(key, value)
    }
    keys = [key for key, value in texts.items() if _EMBEDDED.search(value)]
    keys = keys or (list(texts) if alone else [])
    if alone and len(keys) != 1 and not any(map(_EMBEDDED.search, texts.values())):
        message = f"must hold one scheduler configuration; it has {', '.join(map(quote, keys)) or 'none'}"
        remedy = "Save the one you want as a file of its own."
        raise refusal("config-map", message, where=str(document.value.at("data")), remedy=remedy)
    inner = (each for key in keys for each in _embedded(data, key, text, start))
    return [each for each in inner if (alone and len(keys) == 1) or not _is_another_programs(each.value)]


def _is_script(key: str, text: str) -> bool:
    """An installer's may quote a config."""
    return key.endswith((".sh", ".bash", ".py")) or text.startswith("#!")


def _is_another_programs(value: object) -> bool:
    """Such as the descheduler's policy, which has `profiles` too."""
    group, slash, _ = str(dig(value, "apiVersion")).partition("/")
    return _is_foreign(value) or bool(slash and group != GROUP and dig(value, "kind") not in (None, KIND))


def _is_foreign(value: object) -> bool:
    """An API object, or another program's kind of Policy."""
    kind, api_version = dig(value, "kind"), dig(value, "apiVersion")
    if kind == POLICY:
        return api_version not in (None, *POLICY_API_VERSIONS)
    return kind not in (None, KIND) and dig(value, "metadata") is not None


def _embedded(data: Map, key: str, text: str, start: Place) -> list[Document]:
    line = data.at(key).line
    # Only a block scalar's lines are the file's lines.
    is_block = line and re.search(r":\s*\|", text.split("\n")[line - start.line :][0])
    inner = start._replace(line=line + 1) if is_block else Place(f"{start.source}[{key}]", 1, "", start.patch)
    return read_pasted(Source(inner.source, data[key]), inner).documents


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


def is_patch(source: Source) -> bool:
    """Whether the file makes no claim to be a whole config: it is a fragment, or an API object."""
    try:
        first = read_first(source).value
    except Refused:  # Helm's output may start with a document of comments alone.
        return bool(re.search(r"^kind: *ConfigMap\b", source.text, re.MULTILINE))
    is_fragment = not (first.keys() & {"kind", "apiVersion"} or is_policy(first))
    return (
        is_fragment
        or first.get("kind") in ("ConfigMap", "List", "ConfigMapList")
        or (_is_foreign(first) and "\n---" in source.text)
    )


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
        if api_version == POLICY_API_VERSIONS[0] and "kind" not in document:
            remedy += " Or, if this is a Policy, add kind: Policy."
        report.error("api-version", document.at("apiVersion"), f"{quote(api_version)} is not known", remedy)
    return POLICY if is_policy(document) else known.get(str(api_version))
