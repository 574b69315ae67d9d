"""Find the scheduler config or Policy in a file, which may also be a ConfigMap or a whole manifest."""

import re
import textwrap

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
_LOOKS_LIKE_CONFIG = re.compile(
    rf"""kind["']?\s*:\s*["']?({KIND}|{POLICY})\b|^ *(extenders|profiles): *$""", re.MULTILINE
)


def read_first(source: Source, kind: str | None = None) -> Document:
    """Return the first document, the only one that the scheduler reads. `kind` is the default kind."""
    document = _as_mapping(next(parse(source), None), Place(source.name))
    if kind:
        document.value.setdefault("kind", kind)
    return document


def read_patch_documents(source: Source, start: Place) -> tuple[list[Document], bool]:
    """Return the config and Policy in a file, ConfigMap or manifest, and whether it has other objects."""
    text = textwrap.dedent(source.text.removeprefix("\ufeff").replace("\r\n", "\n"))
    objects = [each for document in parse(Source(source.name, text), start) for each in _list_items(document)]
    if len(objects) < 2:
        only = _as_mapping(objects[0] if objects else None, start._replace(line=0))
        if only.value.get("kind") != "ConfigMap":
            return [only], False
    found = [_scheduler_documents(each, text, start, alone=len(objects) == 1) for each in objects]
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


def _list_items(document: Document) -> list[Document]:
    kind, items = dig(document.value, "kind"), dig(document.value, "items")
    if isinstance(kind, str) and kind.endswith("List") and isinstance(items, list):
        return [Document(item, item.place) for item in mappings_in(items)]
    return [] if document.value is None else [document]


def _scheduler_documents(document: Document, text: str, start: Place, *, alone: bool) -> list[Document]:
    if dig(document.value, "kind") != "ConfigMap":
        return [] if _is_other_kind(document.value) else [_as_mapping(document, document.place)]
    data = document.value["data"] if isinstance(document.value.get("data"), Map) else Map(document.place)
    texts = {key: each for key, each in data.items() if isinstance(each, str) and not _is_script(key, each)}
    keys = [key for key, value in texts.items() if _LOOKS_LIKE_CONFIG.search(value)]
    keys = keys or (list(texts) if alone else [])
    if alone and len(keys) != 1 and not any(map(_LOOKS_LIKE_CONFIG.search, texts.values())):
        message = f"must hold one scheduler configuration; it has {', '.join(map(quote, keys)) or 'none'}"
        remedy = "Save the one you want as a file of its own."
        raise refusal("config-map", message, where=str(document.value.at("data")), remedy=remedy)
    inner = (each for key in keys for each in _parse_configmap_entry(data, key, text, start))
    return [each for each in inner if (alone and len(keys) == 1) or not _is_for_other_program(each.value)]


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
    return kind not in (None, KIND) and dig(value, "metadata") is not None


def _parse_configmap_entry(data: Map, key: str, text: str, start: Place) -> list[Document]:
    line = data.at(key).line
    # Line numbers match those of the outer file only inside a block scalar.
    is_block = line and re.search(r":\s*\|", text.split("\n")[line - start.line :][0])
    inner = start._replace(line=line + 1) if is_block else Place(f"{start.source}[{key}]", 1, "", start.patch)
    return read_patch_documents(Source(inner.source, data[key]), inner)[0]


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
    """Return whether the file is a fragment or a manifest, and so not a complete config."""
    try:
        first = read_first(source).value
    except Refused:  # Helm's output may start with a document of comments alone.
        return bool(re.search(r"^kind: *ConfigMap\b", source.text, re.MULTILINE))
    is_fragment = not (first.keys() & {"kind", "apiVersion"} or is_policy(first))
    is_manifest = _is_other_kind(first) and "\n---" in source.text
    return is_fragment or is_manifest or first.get("kind") in ("ConfigMap", "List", "ConfigMapList")


def is_policy(document: Map) -> bool:
    if "kind" in document:
        return bool(document["kind"] == POLICY)
    return "predicates" in document or "priorities" in document


def identify(document: Map, report: Report) -> str | None:
    """Return the document's apiVersion, `POLICY`, or None for a fragment that states neither."""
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
