"""Open a user's kubeconfig, found as kubectl finds it, to read a cluster from any machine.

Kubernetes' own client library loads the credentials, and runs any credential plugin.
"""

import logging
import logging.handlers
import os
import ssl
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException, load_kube_config_from_dict

from schedpatch.cluster.view import TIMEOUT, View
from schedpatch.config.documents import choose_from, dig
from schedpatch.model import refusal

SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
REMEDY = "Give a kubeconfig that kubectl can use, with --kubeconfig or KUBECONFIG."


class _TlsContext(ssl.SSLContext):
    """Checks the server's certificate for `tls-server-name`, also through a proxy."""

    server_name: str | None = None

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        options["server_hostname"] = self.server_name or options.get("server_hostname")
        return super().wrap_socket(*args, **options)


def open_view(paths: str, context: str | None) -> View:
    """`paths` is one file, or several as in KUBECONFIG."""
    named = (Path(each).expanduser() for each in paths.split(os.pathsep) if each)
    if not (files := [each for each in named if os.path.exists(each)]):  # noqa: PTH110
        raise refusal("no-kubeconfig", "does not exist", where=paths, remedy=REMEDY)
    try:
        merged = _merged(files)
        contexts, clusters, users = (
            {each["name"]: each[SECTIONS[section]] for each in merged[section]}
            for section in ("contexts", "clusters", "users")
        )
        if (name := context or merged["current-context"] or "") not in contexts:
            message = f"has no context called {name}" if name else "has no current context"
            remedy = f"Name one with --context. {choose_from(name, contexts)}" if contexts else REMEDY
            raise refusal("bad-context", message, where=paths, remedy=remedy)
        chosen = contexts[name]
        cluster, user = clusters[chosen["cluster"]], users[chosen["user"]] if chosen.get("user") else {}
        with tempfile.TemporaryDirectory() as private:  # OpenSSL reads keys only from files.
            loaded = _load(merged, name, private, paths)
            tls = _tls_context(loaded)
        token = [("Authorization", each.strip()) for each in loaded.api_key.values()]
        client = httpx2.Client(
            base_url=loaded.host,
            auth=partial(_with_headers, httpx2.Headers([*token, *_impersonation(user)])),
            verify=tls,
            proxy=cluster.get("proxy-url"),
            timeout=TIMEOUT,
        )
        return View(client, chosen.get("namespace") or "default")
    except (OSError, yaml.YAMLError, ConfigException, httpx2.InvalidURL, ValueError) as error:
        # A parser quotes the line, which may hold a key.
        problem = "is not YAML" if isinstance(error, yaml.YAMLError) else f"cannot be used: {error}"
        raise refusal("bad-kubeconfig", problem, where=paths, remedy=REMEDY) from None
    except (LookupError, TypeError, AttributeError):
        message = "is not a kubeconfig with a cluster and a user for that context"
        raise refusal("bad-kubeconfig", message, where=paths, remedy=REMEDY) from None


def _with_headers(headers: httpx2.Headers, request: httpx2.Request) -> httpx2.Request:
    request.headers.update(headers)
    return request


def _load(merged: dict[str, Any], context: str, folder: str, where: str) -> Any:
    """Load the context. The library only logs a plugin's failure, and would go on with no credentials."""
    loaded, logged = Configuration(), logging.handlers.BufferingHandler(100)
    logged.setLevel(logging.ERROR)
    logging.root.addHandler(logged)
    try:
        load_kube_config_from_dict(merged, context, loaded, persist_config=False, temp_file_path=folder)
    finally:
        logging.root.removeHandler(logged)
    if logged.buffer:
        message = f"its credential plugin failed: {logged.buffer[0].getMessage().removeprefix('exec: ')}"
        raise refusal("bad-kubeconfig", message, where=where, remedy="Log in, as for kubectl.")
    return loaded


def _tls_context(loaded: Any) -> ssl.SSLContext:
    context = _TlsContext(ssl.PROTOCOL_TLS_CLIENT)
    context.server_name = loaded.tls_server_name
    if not loaded.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif loaded.ssl_ca_cert:
        context.load_verify_locations(loaded.ssl_ca_cert)
    else:
        context.load_default_certs()
    if loaded.cert_file:
        context.load_cert_chain(loaded.cert_file, loaded.key_file)
    return context


def _impersonation(user: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the headers for `as`. The library leaves them out, which would use more rights than kubectl."""
    values = {"User": [user.get("as")], "Uid": [user.get("as-uid")], "Group": user.get("as-groups", ())}
    values |= {f"Extra-{quote(key, safe='')}": each for key, each in user.get("as-user-extra", {}).items()}
    return [(f"Impersonate-{name}", each) for name in values for each in values[name] if each]


def _merged(files: list[Path]) -> dict[str, Any]:
    """Merge the files as kubectl does: the first wins. The library would take the last current context."""
    merged: dict[str, Any] = {section: [] for section in SECTIONS}
    for file in files:
        data = yaml.safe_load(file.read_bytes()) or {}
        merged["current-context"] = merged.get("current-context") or data.get("current-context")
        for section, key in SECTIONS.items():
            for entry in data.get(section) or ():
                if all(entry["name"] != each["name"] for each in merged[section]):
                    fields = _normalized(entry[key] or {}, file.absolute().parent)
                    merged[section].append({"name": entry["name"], key: fields})
    return merged


def _normalized(given: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Drop empty fields, and make paths absolute."""
    fields = {key: value for key, value in given.items() if value}
    fields |= {key: str(folder / fields[key]) for key in PATH_KEYS if key in fields}
    if os.path.dirname(command := dig(fields, "exec", "command") or ""):  # noqa: PTH120 (Path drops "./")
        fields["exec"] |= {"command": str(folder / command)}
    # Refreshing it would use up a refresh token that only kubectl saves.
    if token := dig(fields.pop("auth-provider", None), "config", "id-token"):
        fields["token"] = token
    return fields
