"""Open a user's kubeconfig, found as kubectl finds it, to read a cluster from any machine."""

import os
from pathlib import Path
from typing import Any

import httpx2
import lightkube
import msgspec
import yaml
from lightkube.config.client_adapter import Client, ConnectionParams, user_auth
from lightkube.config.models import User

from schedpatch.cluster.view import TIMEOUT, View
from schedpatch.config.documents import choose_from
from schedpatch.model import refusal

DEFAULT_PATH = "~/.kube/config"
SECTIONS = {"clusters": "cluster", "contexts": "context", "users": "user"}
PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
REMEDY = "Give a kubeconfig that kubectl can use, with --kubeconfig or KUBECONFIG."


def open_view(path: str | os.PathLike[str] | None, context: str | None) -> View:
    named = [path] if path else (os.environ.get("KUBECONFIG") or DEFAULT_PATH).split(os.pathsep)
    where = os.pathsep.join(map(str, named))
    files = [file for each in named if each and os.path.exists(file := Path(each).expanduser())]  # noqa: PTH110
    if not files:
        raise refusal("no-kubeconfig", "does not exist", where=where, remedy=REMEDY)
    try:
        merged = _merged(files)
        configs = lightkube.KubeConfig.from_dict(merged)
        if (chosen := context or configs.current_context or "") not in configs.contexts:
            message = f"has no context called {chosen}" if chosen else "has no current context"
            remedy = f"Name one with --context. {choose_from(chosen, configs.contexts)}"
            raise refusal("bad-context", message, where=where, remedy=remedy if configs.contexts else REMEDY)
        proxies = {each["name"]: each["cluster"].get("proxy-url") for each in merged["clusters"]}
        proxy = proxies[configs.contexts[chosen].cluster]
        config = configs.get(chosen)
        if config and config.user and (config.user.exec or config.user.token_file):
            config = config._replace(user=_with_token(config.user, where))
        assert config
        return View(Client(config, ConnectionParams(TIMEOUT, proxy=proxy)))
    except (OSError, yaml.YAMLError, lightkube.ConfigError, msgspec.MsgspecError, ValueError) as error:
        # A parser quotes the line, which may hold a key.
        problem = "is not YAML" if isinstance(error, yaml.YAMLError) else f"cannot be used: {error}"
        raise refusal("bad-kubeconfig", problem, where=where, remedy=REMEDY) from None
    except (LookupError, TypeError, AttributeError, AssertionError, StopIteration):
        message = "is not a kubeconfig with a cluster and a user for that context"
        raise refusal("bad-kubeconfig", message, where=where, remedy=REMEDY) from None


def _with_token(user: User, where: str) -> User:
    """Fetch the user's token now, so that a failure is not blamed on the API server."""
    try:
        request = next((user_auth(user) or httpx2.Auth()).sync_auth_flow(httpx2.Request("GET", "/")))
    except (lightkube.ConfigError, OSError, ValueError, LookupError, TypeError) as error:
        message = f"its credential plugin or token file gave no token: {error}"
        raise refusal("bad-kubeconfig", message, where=where, remedy="Log in, as for kubectl.") from None
    token = request.headers["Authorization"].removeprefix("Bearer ")
    return msgspec.structs.replace(user, token=token, token_file=None)


def _merged(files: list[Path]) -> dict[str, Any]:
    """Merge the files, since lightkube reads only one. Of two entries with a name, the first wins."""
    merged: dict[str, Any] = {section: [] for section in SECTIONS}
    for file in files:
        data = yaml.safe_load(file.read_bytes()) or {}
        merged["current-context"] = merged.get("current-context") or data.get("current-context")
        for section, key in SECTIONS.items():
            for entry in data.get(section) or ():
                if all(entry["name"] != each["name"] for each in merged[section]):
                    merged[section].append({"name": entry["name"], key: _normalized(entry[key] or {}, file)})
    return merged


def _normalized(fields: dict[str, Any], file: Path) -> dict[str, Any]:
    """Make the paths absolute, and give a credential plugin the API version that lightkube knows."""
    paths = {key: str(file.absolute().parent / fields[key]) for key in PATH_KEYS if fields.get(key)}
    if plugin := fields.get("exec"):
        fields = fields | {"exec": plugin | {"apiVersion": "client.authentication.k8s.io/v1beta1"}}
    return fields | paths
