"""A scheduler extender that keeps pods off the nodes labelled acme.example/full, and logs each pod."""

import json
import ssl
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Filter(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        print(f"filtering for {asked['Pod']['metadata']['name']}", flush=True)
        nodes = asked["Nodes"]["items"] or []
        free = [node for node in nodes if "acme.example/full" not in node["metadata"].get("labels", {})]
        full = {node["metadata"]["name"]: "has no Acme storage left" for node in nodes if node not in free}
        answer = json.dumps({"Nodes": {"items": free}, "FailedNodes": full}).encode()
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/tls/tls.crt", "/tls/tls.key")
server = ThreadingHTTPServer(("", int(sys.argv[1])), Filter)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
