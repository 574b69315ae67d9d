"""Limit what a SchedulerPatch may set, so that the right to create one does not give root on a node."""

from schedpatch.config.documents import Map, Report, quote
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.schema import TLS_FILES

# An allowlist, so that a field added by a later version is refused until it has been reviewed.
ALLOWED = (
    "profiles",
    "extenders",
    "percentageOfNodesToScore",
    "parallelism",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
)
_REMEDY = "Remove it, or give it to schedpatch on the nodes or in its Helm values."


def check_allowed_fields(document: Map, report: Report) -> None:
    """Refuse what a SchedulerPatch may not set. The document must be in v1 form, with no aliases left."""
    for key in [key for key in document if key not in ALLOWED]:
        report.error("not-allowed", document.at(key), "cannot be set by a SchedulerPatch", _REMEDY)
        del document[key]
    for extender in document.get("extenders", ()):
        tls = extender.child("tlsConfig")
        for key in filter(tls.get, TLS_FILES):
            message = "names a file on the node, which a SchedulerPatch cannot"
            remedy = f"Give its content as {key.replace('File', 'Data')} in tlsConfig."
            report.error("not-allowed", tls.at(key), message, remedy)
    for profile in document.get("profiles", ()):
        for entry in profile.get("pluginConfig", ()):
            if entry.get("args") and entry.name not in IN_TREE:
                message = (
                    f"cannot be set by a SchedulerPatch: {quote(entry.name)} is not a stock plugin, "
                    "so its arguments may name files or credentials"
                )
                report.error("not-allowed", entry.at("args"), message, _REMEDY)
