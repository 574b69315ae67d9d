"""What a SchedulerPatch may say. The right to create one is not root on a node."""

from schedpatch.config.documents import Map, Report, quote
from schedpatch.config.tables.plugins import IN_TREE
from schedpatch.config.tables.schema import TLS_FILES

# A list of what is allowed, so that a field of a later version is refused until somebody has judged it.
ALLOWED = (
    "profiles",
    "extenders",
    "percentageOfNodesToScore",
    "parallelism",
    "podInitialBackoffSeconds",
    "podMaxBackoffSeconds",
)
_ON_THE_NODE = "Remove it, or give it to schedpatch on the nodes or in its Helm values."


def confine(document: Map, report: Report) -> None:
    """For a document in v1 form, in which no other spelling of a field is left."""
    for key in [key for key in document if key not in ALLOWED]:
        report.error("not-allowed", document.at(key), "cannot be set by a SchedulerPatch", _ON_THE_NODE)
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
                report.error("not-allowed", entry.at("args"), message, _ON_THE_NODE)
