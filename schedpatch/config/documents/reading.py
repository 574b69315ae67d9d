"""Find the scheduler config or Policy in a file, which may also be a ConfigMap or a whole manifest."""

import re
import textwrap
from collections.abc import Callable
from functools import partial

from schedpatch.config.documents import wrappers
from schedpatch.config.documents.parser import Document, parse, slip_in
from schedpatch.config.documents.report import Report, choose_from, closest, quote
from schedpatch.config.documents.tree import Map, Place, dig, mappings_in
from schedpatch.config.tables.schema import CONFIG
from schedpatch.config.tables.versions import API_VERSIONS, GROUP, KIND, POLICY
from schedpatch.model import Finding, Refused, Source, refusal

POLICY_API_VERSIONS = ("v1", f"{GROUP}/v1")
_CONFIG_API_VERSIONS = {
    **{f"{GROUP}/{api}": api for api in API_VERSIONS},
    "componentconfig/v1alpha1": "v1alpha1",
}
_LOOKS_LIKE_CONFIG = re.compile(
    rf"{wrappers.NAMES_ITS_KIND.pattern}|^ *(extenders|profiles): *$", re.MULTILINE
)
_OWN_FILE = "Save the one you want as a file of its own."
ReadEntry = Callable[[Map, str], list[Document]]
_MAX_NESTING = 3
"""How often a config may be text within text."""


def read_first(source: Source, kind: str | None = None) -> Document:
    """Return the first document, the only one that the scheduler reads. `kind` is the default kind."""
    wrappers.refuse_dump(source)
    document = _as_mapping(next(parse(source), None), Place(source.name))
    if kind:
        document.value.setdefault("kind", kind)
    return document


def read_patch_documents(source: Source, start: Place, depth: int = 0) -> tuple[list[Document], bool]:
    """Return the config and Policy in a file, wherever they are, and whether the file has more besides."""
    if depth > _MAX_NESTING:
        raise refusal(
            "too-deep", "is text within text too many times over", where=source.name, remedy=_OWN_FILE
        )
    objects = objects_in(source, start)
    read_entry = partial(_read_entry, text=source.text, start=start, depth=depth + 1)
    if documents := _wrapped(objects, read_entry):
        found = [documents, []]
    elif len(objects) < 2 and not any(dig(each.value, "kind") == "ConfigMap" for each in objects):
        return [_as_mapping(objects[0] if objects else None, start._replace(line=0))], False
    else:
        found = [_scheduler_documents(each, read_entry, alone=len(objects) == 1) for each in objects]
        documents = [document for in_object in found for document in in_object]
    if not documents:
        message = f"holds no {KIND} and no Policy, by itself or in a ConfigMap"
        raise refusal("config-map", message, where=source.name, remedy="Check that this is the right file.")
    for is_a_policy in (False, True):
        if len(same_kind := [each for each in documents if is_policy(each.value) == is_a_policy]) > 1:
            first, second = (_describe(document) for document in same_kind[:2])
            message = f"has a second document ({second}) after the first ({first}); only one would be read"
            remedy = "Save the one you want as a file of its own, or give each one its own -f."
            raise refusal("second-document", message, where=str(same_kind[1].place), remedy=remedy)
    return documents, [] in found


def objects_in(source: Source, start: Place) -> list[Document]:
    """Return a file's documents, with each list of objects replaced by its items."""
    clean = Source(source.name, textwrap.dedent(source.text.removeprefix("\ufeff").replace("\r\n", "\n")))
    wrappers.refuse_dump(clean)
    return [each for document in parse(clean, start) for each in _list_items(document)]


def _wrapped(objects: list[Document], read_entry: ReadEntry) -> list[Document]:
    """Return the configs inside other tools' objects, unless one stands by itself or in a ConfigMap."""
    others = [each.value for each in objects if dig(each.value, "kind") != "ConfigMap"]
    data = (dig(each.value, "data") for each in objects if dig(each.value, "kind") == "ConfigMap")
    texts = (str(text) for each in data if isinstance(each, Map) for text in each.values())
    if not all(map(wrappers.is_wrapper, others)) or any(map(_LOOKS_LIKE_CONFIG.search, texts)):
        return []
    documents = []
    for found in (each for wrapper in others for each in wrappers.configs_in(wrapper)):
        if isinstance(found, Map):
            documents.append(Document(found, found.place))
            continue
        try:
            documents += read_entry(*found)
        except Refused as refused:
            message, place = "holds a scheduler config that cannot be read from here", found[0].at(found[1])
            cause = Finding("error", "config-map", message, str(place), _OWN_FILE)
            raise Refused(cause, *refused.findings) from None
    return documents


def _list_items(document: Document) -> list[Document]:
    kind, items = dig(document.value, "kind"), dig(document.value, "items")
    if isinstance(kind, str) and kind.endswith("List") and isinstance(items, list):
        return [Document(item, item.place) for item in mappings_in(items)]
    return [] if document.value is None else [document]


def _scheduler_documents(document: Document, read_entry: ReadEntry, *, alone: bool) -> list[Document]:
    if dig(document.value, "kind") != "ConfigMap":
        is_other = _is_other_kind(document.value) or (
            wrappers.is_foreign(document.value) and not _is_misspelt(document.value)
        )
        return [] if is_other else [_as_mapping(document, document.place)]
    data = document.value["data"] if isinstance(document.value.get("data"), Map) else Map(document.place)
    texts = {key: each for key, each in data.items() if isinstance(each, str) and not _is_script(key, each)}
    keys = [key for key, value in texts.items() if _LOOKS_LIKE_CONFIG.search(value)]
    keys = keys or (list(texts) if alone else [])
    if alone and len(keys) != 1 and not any(map(_LOOKS_LIKE_CONFIG.search, texts.values())):
        message = f"must hold one scheduler configuration; it has {', '.join(map(quote, keys)) or 'none'}"
        raise refusal("config-map", message, where=str(document.value.at("data")), remedy=_OWN_FILE)
    inner = (each for key in keys for each in read_entry(data, key))
    return [each for each in inner if (alone and len(keys) == 1) or not _is_for_other_program(each.value)]


def _is_misspelt(fragment: Map) -> bool:
    return any(closest(key, CONFIG) for key in fragment)


def _is_script(key: str, text: str) -> bool:
    """Return whether a ConfigMap entry is a script, which may quote a config without being one."""
    return key.endswith((".sh", ".bash", ".py")) or text.startswith("#!")


def _is_for_other_program(value: object) -> bool:
    """Return whether another program owns this, such as the descheduler, which has `profiles` too."""
    group, slash, _ = str(dig(value, "apiVersion")).partition("/")
    return _is_other_kind(value) or bool(slash and group != GROUP and dig(value, "kind") not in (None, KIND))


def _is_other_kind(value: object) -> bool:
    """Return whether this is an API object or another program's `kind: Policy`."""
    kind, api_version = dig(value, "kind"), dig(value, "apiVersion")
    if kind == POLICY:
        return api_version not in (None, *POLICY_API_VERSIONS)
    is_other_group = "/" in str(api_version) and str(api_version) not in _CONFIG_API_VERSIONS
    return kind not in (None, KIND) and (is_other_group or dig(value, "metadata") is not None)


def _read_entry(data: Map, key: str, text: str, start: Place, depth: int) -> list[Document]:
    line = data.at(key).line
    # Line numbers match those of the outer file only inside a block scalar.
    is_block = line and re.search(r":\s*\|", text.split("\n")[line - start.line :][0])
    inner = start._replace(line=line + 1) if is_block else Place(f"{start.source}[{key}]", 1, "", start.patch)
    return read_patch_documents(Source(inner.source, data[key]), inner, depth)[0]


def _describe(document: Document) -> str:
    kind = dig(document.value, "kind")
    return f"kind {kind}" if isinstance(kind, str) and re.fullmatch(r"\w{1,64}", kind) else "no kind"


def _as_mapping(document: Document | None, file: Place) -> Document:
    if document is None or document.value is None:
        remedy = f"Give it a {KIND} or a Policy."
        raise refusal("empty", "is empty, or starts with an empty document", where=str(file), remedy=remedy)
    if not isinstance(document.value, Map):
        remedy = slip_in(document.value) or "Check that this is the right file."
        if isinstance(document.value, list):
            remedy = "Put the list under the key it belongs to, such as `extenders:` or `profiles:`."
        message = f"is not a {KIND} or a Policy: its top level must be a mapping"
        raise refusal("wrong-type", message, where=str(document.place), remedy=remedy)
    return document


def is_whole(document: Map) -> bool:
    """Return whether this claims to be a complete config or Policy, and so is no fragment."""
    return bool(document.keys() & {"kind", "apiVersion"}) or is_policy(document)


def is_whole_file(source: Source) -> bool:
    """Return whether the file is for the scheduler as it is, and is no fragment, manifest or wrapper."""
    try:
        first = read_first(source).value
    except Refused:  # Helm's output may start with a document of comments alone.
        return not re.search(r"^kind: *ConfigMap\b", source.text, re.MULTILINE)
    names_our_group = str(first.get("apiVersion")) in _CONFIG_API_VERSIONS
    return (
        is_whole(first) and (names_our_group or not wrappers.is_wrapper(first)) and not _is_other_kind(first)
    )


def is_policy(document: Map) -> bool:
    if "kind" in document:
        return bool(document["kind"] == POLICY)
    return "predicates" in document or "priorities" in document


def identify(document: Map, report: Report) -> str | None:
    """Return the document's apiVersion, `POLICY`, or None for a fragment that states neither."""
    kind, api_version = document.get("kind", KIND), document.get("apiVersion")
    if kind not in (KIND, POLICY):
        message = f"is {quote(kind)}, which is not scheduler configuration"
        remedy = "Give the scheduler's own config, or a file that holds it."
        if not _is_other_kind(document):
            remedy = choose_from(str(kind), (KIND, POLICY))
        report.error("wrong-kind", document.at("kind"), message, remedy)
        raise Refused(*report.errors)
    known = dict.fromkeys(POLICY_API_VERSIONS, POLICY) if is_policy(document) else _CONFIG_API_VERSIONS
    if api_version is not None and str(api_version) not in known:
        remedy = f"Use {POLICY_API_VERSIONS[0] if is_policy(document) else f'{GROUP}/v1'}."
        if api_version == POLICY_API_VERSIONS[0] and "kind" not in document:
            remedy += " Or, if this is a Policy, add kind: Policy."
        report.error("api-version", document.at("apiVersion"), f"{quote(api_version)} is not known", remedy)
    return POLICY if is_policy(document) else known.get(str(api_version))
