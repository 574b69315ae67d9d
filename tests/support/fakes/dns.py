"""Cluster DNS, on a free loopback port."""

import contextlib
import socketserver
import threading

import dns.message
import dns.rcode
import dns.resolver
import dns.rrset

KUBELET_CONFIG = "/var/lib/kubelet/config.yaml"


@contextlib.contextmanager
def cluster_dns(node, monkeypatch, domain="cluster.local"):
    """Yields its IPv4 addresses by full name, to be filled in. It does not answer for an address of None."""
    records = {}

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            reply = dns.message.make_response(dns.message.from_wire(self.request[0]))
            question = reply.question[0]
            name = question.name.to_text(omit_final_dot=True)
            if name not in records:
                reply.set_rcode(dns.rcode.NXDOMAIN)
            elif records[name] is None:
                return
            elif question.rdtype == dns.rdatatype.A:
                reply.answer.append(dns.rrset.from_text(question.name, 5, "IN", "A", records[name]))
            self.request[1].sendto(reply.to_wire(), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Handler) as server:

        class Resolver(dns.resolver.Resolver):
            def reset(self):
                super().reset()
                self.port = server.server_address[1]  # A kubelet's settings have no place for it.

        monkeypatch.setattr(dns.resolver, "Resolver", Resolver)
        node.write(KUBELET_CONFIG, f"clusterDNS: [127.0.0.1]\nclusterDomain: {domain}\n")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield records
        finally:
            server.shutdown()
