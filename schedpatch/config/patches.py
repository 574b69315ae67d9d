"""Turn what a user gave on the command line into patches."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from schedpatch.config import presets, urls
from schedpatch.config.documents import Place, Report, choose_from, closest, dump, quote
from schedpatch.config.documents.reading import identify, read_patch_documents
from schedpatch.config.merging.node_settings import CANCELLED_FLAGS, NODE_FIELDS
from schedpatch.config.tables.flags import GATES, POLICY_FLAGS, normalise
from schedpatch.config.tables.versions import GROUP, KIND
from schedpatch.model import ALLOWABLE, Finding, Patch, Source, advise, refusal

DEFAULT_PRESET = "csi"
"""The preset whose settings an extender gets if it names none."""
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,127}")
_EXITING_FLAGS = ("write-config-to", "version", "help", "h")
_IMAGE = re.compile(
    r"(?:(?:[A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(?::[0-9]{1,5})?/)?"
    r"[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*"
    r"(?::\w[\w.-]{0,127})?(?:@sha256:[0-9a-f]{64}|@sha512:[0-9a-f]{128})?",
    re.ASCII,
)
_MAX_IMAGE_LENGTH = 512
_GATE_LIST = re.compile(r"(?i)(\s*(kube:)?\w+=(true|false|[tf01])\s*(,|$))+")
_PATH = re.compile(r"[\w .,+=@/-]{1,1024}")


def from_extender(spec: str, own: Iterable[presets.Preset] = ()) -> tuple[Patch, list[Finding]]:
    """Build a patch from `NAME` or `NAME=URL`. `own` are the user's presets."""
    name, equals, url = spec.partition("=")
    name, where = name.strip().lower(), "--extender"
    if "://" in name:
        message = "needs a name before the URL"
        raise refusal("bad-name", message, where=where, remedy="Write it like mine=http://127.0.0.1:8889.")
    _check_name(name, where)
    origin = f"--extender {name}"
    catalog = {preset.name: preset for preset in presets.catalog(own)}
    preset = catalog.get(name)
    if preset is None and not equals:
        template = "{} For an extender of your own, use --extender {}=URL."
        remedy = advise(template, choose_from(name, catalog), name)
        raise refusal("unknown-preset", f"{quote(name)} is not a preset", where=where, remedy=remedy)
    extender = dict((preset or preset_named(DEFAULT_PRESET)).extender)
    findings = [Finding("note", "preset", note, origin) for note in (preset.notes if preset else ())]
    if equals:
        set_url(extender, url.strip(), origin)
    elif "urlPrefix" not in extender:
        remedy = " ".join(catalog[name].notes) or f"Use --extender {name}=URL."
        raise refusal("bad-url", "needs a URL", where=origin, remedy=remedy)
    if preset is None:
        settings = [f"{key}: {str(value).lower()}" for key, value in extender.items() if key != "urlPrefix"]
        message = f"is not a preset, so it gets {', '.join(settings)}"
        meant = closest(name, catalog)
        hint = "For others, use --set or -f."
        if meant:
            hint = advise("Did you mean the preset {}?", meant, correction=(name, meant))
        findings.append(Finding("note", "extender-settings", message, origin, hint))
    return Patch(name, origin, _fragment(extenders=[extender])), findings


def preset_named(name: str) -> presets.Preset:
    catalog = {preset.name: preset for preset in presets.catalog()}
    if preset := catalog.get(name.strip().lower()):
        return preset
    raise refusal("unknown-preset", f"{quote(name)} is not a preset", remedy=choose_from(name, catalog))


def set_url(extender: dict[str, Any], url: str, origin: str) -> None:
    problem = urls.url_problem(url)
    if problem is None and "@" in url.split("/")[2]:
        problem = "cannot hold a password, which the scheduler would log"
    if problem:
        message = f"the URL {problem}"
        raise refusal("bad-url", message, where=origin, remedy="Write it like http://127.0.0.1:8889.")
    extender["urlPrefix"] = url
    if urls.is_https(url) != extender.get("enableHTTPS", False):
        extender["enableHTTPS"] = urls.is_https(url)
        extender.pop("tlsConfig", None)


def from_file(name: str, source: Source) -> Patch:
    """Build a patch that keeps the file's text as it is. `compose` checks the fields later."""
    _check_name(name, source.name)
    report = Report()
    documents, _ = read_patch_documents(source, Place(source.name, 1, patch=name))
    for document in documents:
        identify(document.value, report)
    report.raise_errors()
    return Patch(name, source.name, source.text)


def allowed_code(value: str) -> str:
    if (code := value.strip().lower()) not in ALLOWABLE:
        message = f"{quote(value)} is not a refusal that can be allowed"
        raise refusal("bad-value", message, where="--allow", remedy=choose_from(value, ALLOWABLE))
    return code


def from_image(ref: str) -> Patch:
    ref = ref.strip()
    if len(ref) > _MAX_IMAGE_LENGTH or not _IMAGE.fullmatch(ref):
        remedy = "Write it like example.com/team/kube-scheduler:v1.34.3."
        raise refusal("bad-image", "is not an image reference", where="--image", remedy=remedy)
    return Patch("image", f"--image {ref}", image=ref)


def with_binary(image: Patch, path: str) -> Patch:
    if not _PATH.fullmatch(path := path.strip()) or path.startswith("-"):
        remedy = "Give the program's path in the image, such as /scheduler."
        raise refusal("bad-value", "is not a path", where="--binary", remedy=remedy)
    return replace(image, binary=path)


def from_mount(spec: str) -> Patch:
    """Build a patch from `PATH` or `PATH:PATH_IN_POD`."""
    source, colon, path = spec.strip().partition(":")
    source, path = (posixpath.normpath(each) for each in (source, path if colon else source))
    if not all(_PATH.fullmatch(each) and re.match("/[^/]", each) for each in (source, path)):
        message = "must be an absolute path on the node, below /, and optionally a colon and one in the pod"
        remedy = "Write it like /etc/acme/policy.yaml:/policy.yaml."
        raise refusal("bad-value", message, where="--mount", remedy=remedy)
    return Patch(f"mount{path.replace('/', '.')}", f"--mount {source}:{path}", mounts={path: source})


def from_scheduler_arg(spec: str) -> Patch:
    """Build a patch from `FLAG=VALUE`, with or without the flag's dashes."""
    name, equals, value = spec.strip(" ").lstrip("-").partition("=")
    name, where = normalise(name).lower(), "--scheduler-arg"
    if not spec.isprintable():
        raise refusal("bad-flag", "holds a control character", where=where, remedy="Remove it.")
    if problem := _why_flag_is_refused(name):
        raise refusal("bad-flag", f"--{name} {problem[0]}", where=where, remedy=problem[1])
    if not (equals and re.fullmatch("[a-z][a-z0-9-]{0,99}", name)):
        raise refusal("bad-flag", "must be FLAG=VALUE", where=where, remedy="Write it like v=4.")
    if name == "v" and not value.isdecimal():
        raise refusal("bad-flag", "--v must be a number", where=where, remedy="Write it like v=4.")
    if name == GATES and not _GATE_LIST.fullmatch(value):
        remedy = "Write it like feature-gates=SomeGate=true,OtherGate=false."
        raise refusal("bad-flag", "each gate must be NAME=true or NAME=false", where=where, remedy=remedy)
    return Patch(f"arg.{name}", f"--scheduler-arg {name}", flags={name: value})


def _why_flag_is_refused(flag: str) -> tuple[str, str] | None:
    if flag == "config" or flag in POLICY_FLAGS:
        return "is set by schedpatch", "Give the file with -f."
    if flag in _EXITING_FLAGS:
        return "would make the scheduler exit at once", "Leave it out."
    if flag not in CANCELLED_FLAGS:
        return None
    if CANCELLED_FLAGS[flag] in NODE_FIELDS:
        return "is the node's own setting", "Change it where the node's scheduler is set up."
    remedy = f"Set {CANCELLED_FLAGS[flag]} in a file, and give that with -f."
    if flag.startswith("leader-elect"):
        problem = (
            "belongs in the config: as a flag it is ignored up to 1.21, and overrides the config from 1.22"
        )
        return problem, f"{remedy} If the node's scheduler has this flag already, change it there."
    return "is cancelled by --config", remedy


def _check_name(name: str, where: str) -> None:
    if not _NAME.fullmatch(name):
        remedy = "Name it with letters, digits, - _ and ., as in -f my-patch=patch.yaml."
        raise refusal("bad-name", f"{quote(name)} cannot name a patch", where=where, remedy=remedy)


def _fragment(**fields: Any) -> str:
    return dump({"apiVersion": f"{GROUP}/v1", "kind": KIND, **fields})
