"""A DNS server that knows one name's IPv4 address: dns_server.py LISTEN NAME ADDRESS"""

import socket
import struct
import sys

listen, name, address = sys.argv[1:]
known = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0"
# A pointer to the question's name, type A, class IN, no caching, and the address.
record = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
ANSWER, NO_SUCH_NAME = 0x8580, 0x8583

server = socket.socket(type=socket.SOCK_DGRAM)
server.bind((listen, 53))
while True:
    query, client = server.recvfrom(4096)
    end = query.index(b"\0", 12) + 1
    exists = query[12:end].lower() == known
    answers = [record] if exists and query[end : end + 2] == b"\0\1" else []
    header = query[:2] + struct.pack("!5H", ANSWER if exists else NO_SUCH_NAME, 1, len(answers), 0, 0)
    server.sendto(b"".join([header, query[12 : end + 4], *answers]), client)
