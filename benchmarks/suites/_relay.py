"""Relays loopback connections, delaying each request: `_relay.py PORT TARGET_PORT SECONDS`.

Replies stream through untouched, so the relay takes little of the processor from what is timed.
"""

import socket
import sys
import threading
import time
from contextlib import suppress

MiB = 1 << 20


def send_requests(client, server, delay):
    with suppress(OSError):
        while data := client.recv(MiB):
            if data.startswith((b"GET /", b"HEAD /", b"PUT /", b"POST /", b"DELETE /")):
                time.sleep(delay)
            server.sendall(data)
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


def relay(client, target, delay):
    with client, socket.create_connection(("127.0.0.1", target)) as server, suppress(OSError):
        for end in (client, server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        threading.Thread(target=send_requests, args=(client, server, delay)).start()
        buffer = memoryview(bytearray(MiB // 4))
        while count := server.recv_into(buffer):
            client.sendall(buffer[:count])
        client.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    port, target, delay = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
    with socket.create_server(("127.0.0.1", port), backlog=512) as listener:
        while True:
            threading.Thread(target=relay, args=(listener.accept()[0], target, delay)).start()
