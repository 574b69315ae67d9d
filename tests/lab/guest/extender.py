"""A scheduler extender that lets every node through, or fails as asked, and logs each call as JSON."""

import argparse
import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# Vendors spell their verbs differently.
VERBS = {
    **dict.fromkeys(("filter", "predicate", "predicates"), "filter"),
    **dict.fromkeys(("prioritize", "priorities"), "prioritize"),
    "bind": "bind",
    "preempt": "preempt",
}
FAULTS = {
    "500": (500, "out of order"),
    "html": (200, "<html>Please sign in</html>"),
    "no-nodes": (200, '{"Nodes": {"items": []}, "NodeNames": []}'),
    "empty": (200, "{}"),
}
CANNOT_BIND = (200, '{"Error": "pods/binding is forbidden"}')


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        try:
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            arguments = {key.lower(): value for key, value in request.items()}
        except (ValueError, AttributeError):
            self.send_error(400)
            return
        verb, options = self.verb(), self.server.options
        pod = (arguments.get("pod") or {}).get("metadata", {}).get("name") or arguments.get("podname")
        with options.log.open("a") as log:
            log.write(json.dumps({"verb": verb, "path": self.path, "pod": pod}) + "\n")
        mode = self.mode_for(pod)
        if verb is None:
            self.send_error(404)
            return
        fault = CANNOT_BIND if (mode, verb) == ("cannot-bind", "bind") else FAULTS.get(mode)
        status, text = fault or (200, json.dumps(answer(verb, arguments)))
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self) -> None:
        self.mode_for(None)
        self.send_error(405 if self.verb() else 404)

    do_OPTIONS = do_GET

    def verb(self) -> str | None:
        return VERBS.get(self.path.rpartition("/")[2])

    def mode_for(self, pod: str | None) -> str:
        """Never returns if that is to hang."""
        options = self.server.options
        mode = options.mode if (pod or "").startswith(options.only) else "answers"
        if mode == "hangs":
            threading.Event().wait()
        return mode


def answer(verb: str, arguments: dict) -> object:
    nodes, names = arguments.get("nodes"), arguments.get("nodenames")
    if verb == "filter":
        return {"Nodes": nodes, "NodeNames": names, "FailedNodes": {}, "Error": ""}
    if verb == "bind":
        return {"Error": bind(arguments["podnamespace"], arguments["podname"], arguments["node"])}
    if verb == "preempt":
        return {"NodeNameToMetaVictims": {}}
    names = names or [node["metadata"]["name"] for node in (nodes or {}).get("items") or []]
    return [{"Host": name, "Score": 1} for name in names]


def bind(namespace: str, pod: str, node: str) -> str:
    binding = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"name": node}}
    url = f"/api/v1/namespaces/{namespace}/pods/{pod}/binding"
    command = ["kubectl", "--kubeconfig=/opt/lab/admin.conf", "create", f"--raw={url}", "--filename=-"]
    return subprocess.run(command, input=json.dumps(binding), capture_output=True, text=True).stderr


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--mode", choices=("answers", "hangs", "cannot-bind", *FAULTS), required=True)
    parser.add_argument("--only", default="", help="the mode is for pods whose names start so")
    parser.add_argument("--tls-folder", type=Path)
    parser.add_argument("--require-client-certificate", action="store_true")
    options = parser.parse_args()
    server = ThreadingHTTPServer(("", options.port), Handler)
    server.options = options
    if folder := options.tls_folder:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.crt", folder / "server.key")
        if options.require_client_certificate:
            context.load_verify_locations(folder / "ca.crt")
            context.verify_mode = ssl.CERT_REQUIRED
        # The handshake then happens in the request's thread, where a silent client blocks nobody else.
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever(poll_interval=3600)


if __name__ == "__main__":
    main()
