"""A scheduler extender that lets every node through and logs each call as a line of JSON."""

import argparse
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        # Vendors spell their verbs differently: `prioritize`, `priorities`; `filter`, `predicate`.
        verb = "prioritize" if self.path.rpartition("/")[2].startswith("prioriti") else "filter"
        try:
            request = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            arguments = {key.lower(): value for key, value in request.items()}
        except (ValueError, AttributeError):
            self.send_error(400)
            return
        pod = (arguments.get("pod") or {}).get("metadata", {}).get("name")
        with self.server.options.log.open("a") as log:
            log.write(json.dumps({"verb": verb, "path": self.path, "pod": pod}) + "\n")
        self.hang_if_asked()
        body = json.dumps(answer(verb, arguments.get("nodes"), arguments.get("nodenames"))).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self) -> None:
        self.hang_if_asked()
        self.send_error(405)

    def hang_if_asked(self) -> None:
        if self.server.options.mode == "hangs":
            threading.Event().wait()


def answer(verb: str, nodes: dict | None, names: list[str] | None) -> object:
    if verb == "filter":
        return {"Nodes": nodes, "NodeNames": names, "FailedNodes": {}, "Error": ""}
    names = names or [node["metadata"]["name"] for node in (nodes or {}).get("items") or []]
    return [{"Host": name, "Score": 1} for name in names]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--log", type=Path, required=True)
    parser.add_argument("--mode", choices=("answers", "hangs"), required=True)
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
