"""Write the chart's CRD and the JSON Schema for editors, from source.yaml and the scheduler's tables."""

import json
from functools import reduce
from pathlib import Path
from typing import Any

import yaml

from schedpatch.config.checks.confinement import ALLOWED
from schedpatch.config.resource import CHOICES
from schedpatch.config.resource_files import API_VERSION, KIND
from schedpatch.config.tables import schema
from schedpatch.config.tables.schema import Value

HERE = Path(__file__).resolve().parent
CRD = HERE.parent / "helm/schedpatch/crds/schedulerpatches.yaml"
JSON_SCHEMA = HERE / "schedulerpatch.schema.json"
Schema = dict[str, Any]

PRESERVE, INT_OR_STRING = "x-kubernetes-preserve-unknown-fields", "x-kubernetes-int-or-string"
DURATION = r"^(0|\+?(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|\xb5s|ms|s|m|h))+)$"
MAX_ITEMS = 256
"""The API server takes a rule inside a list only if it can bound the rule's cost."""
LEAVES: dict[Value, Schema] = {
    Value.TEXT: {"type": "string"},
    Value.BASE64: {"type": "string"},
    Value.BOOL: {"type": "boolean"},
    Value.INT32: {"type": "integer"},
    Value.INT64: {"type": "integer"},
    Value.TIMEOUT: {INT_OR_STRING: True, "pattern": DURATION},
    Value.MAPPING: {"type": "object", PRESERVE: True},
}


def from_shape(shape: Any) -> Schema:
    if isinstance(shape, schema.Only):
        return from_shape(shape.shape)
    if isinstance(shape, list):
        return {"type": "array", "items": from_shape(shape[0])}
    if isinstance(shape, dict):
        fields = {key: from_shape(each) for key, each in shape.items() if key not in schema.TLS_FILES}
        return {"type": "object", "properties": fields}
    return dict(LEAVES[shape])


def complete(root: Schema) -> None:
    """Add what the code knows to the hand-written schema."""

    def field(*path: str) -> Schema:
        return reduce(lambda parent, key: parent["properties"][key], ("spec", *path), root)

    for path, choices in CHOICES.items():
        field(*path).get("items", field(*path))["enum"] = choices()
    field("extender", "settings").update(from_shape(schema.EXTENDER))
    field("config").update(from_shape({key: schema.CONFIG[key] for key in (*schema.TYPE_META, *ALLOWED)}))


def closed(node: Schema, *, for_api_server: bool) -> Schema:
    """Return a schema that rejects unknown fields, wherever it lists the known ones."""
    if "items" in node:
        return node | {"maxItems": MAX_ITEMS, "items": closed(node["items"], for_api_server=for_api_server)}
    if "properties" not in node:
        plain = {key: value for key, value in node.items() if key not in (PRESERVE, INT_OR_STRING)}
        return (
            node
            if for_api_server
            else plain | ({"type": ["integer", "string"]} if INT_OR_STRING in node else {})
        )
    known = {
        key: each if key == "status" else closed(each, for_api_server=for_api_server)
        for key, each in node["properties"].items()
    }
    return (
        node
        | {"properties": known}
        | (rejection(list(known)) if for_api_server else {"additionalProperties": False})
    )


def rejection(known: list[str]) -> Schema:
    """A CRD cannot forbid unknown fields, and prunes them unless the client objects, as Helm 3 does not.

    So they are kept, and counted: `size` includes them, though a rule cannot name them.
    """
    escaped = ("__namespace__" if key == "namespace" else key for key in known)
    rule = "size(dyn(self)) <= " + " + ".join(f"(has(self.{key}) ? 1 : 0)" for key in escaped)
    message = f"has an unknown field; the known ones are {', '.join(known)}"
    return {PRESERVE: True, "x-kubernetes-validations": [{"rule": rule, "message": message}]}


def shared(node: Any, seen: dict[str, Any]) -> Any:
    """Return the data with equal large parts made one object, which YAML then writes once."""
    if not isinstance(node, dict):
        return node
    made = {key: shared(value, seen) for key, value in node.items()}
    return seen.setdefault(json.dumps(made), made) if "properties" in made else made


def files() -> dict[Path, str]:
    crd = yaml.safe_load((HERE / "source.yaml").read_text())
    versioned = crd["spec"]["versions"][0]["schema"]
    complete(root := versioned["openAPIV3Schema"])
    versioned["openAPIV3Schema"] = closed(root, for_api_server=True)
    for_editors = closed(root, for_api_server=False) | {
        "required": ["apiVersion", "kind", "metadata", "spec"]
    }
    for_editors["properties"] |= {
        "apiVersion": {"const": API_VERSION},
        "kind": {"const": KIND},
        "metadata": {"type": "object", "required": ["name"]},
        "status": {"type": "object"},
    }
    header = {"$schema": "http://json-schema.org/draft-07/schema#", "title": KIND}
    text = yaml.safe_dump(shared(crd, {}), sort_keys=False, width=120, default_flow_style=None)
    return {
        CRD: f"# Made by packaging/schema/generate.py.\n{text}",
        JSON_SCHEMA: json.dumps(header | for_editors, indent=1) + "\n",
    }


if __name__ == "__main__":
    for path, content in files().items():
        path.write_text(content)
