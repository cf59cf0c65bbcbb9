"""HTTP servers of our own: one that serves files, and a proxy that injects faults."""

import hashlib
import http.client
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote


class Request(NamedTuple):
    method: str
    path: str
    headers: http.client.HTTPMessage


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        request = Request(self.command, self.path, self.headers)
        self.server.requests.append(request)
        self.server.answer(self, request, self.rfile.read(int(self.headers["Content-Length"] or 0)))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def reply(self, status, body=b"", headers=(), sent=None):
        """`sent` is how much of the body goes out before the connection is dropped."""
        self.send_response_only(status)
        headers = {name.lower(): value for name, value in dict(headers).items()}
        for name, value in {"content-length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(memoryview(body)[:sent])
        if sent is not None:
            self.drop()

    def drop(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def handle(self):
        with suppress(OSError):  # Clients hang up on what they no longer need.
            super().handle()

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    """Calls `answer(handler, request, body)` for each request, and lists them in `requests`."""

    request_queue_size = 512
    block_on_close = False

    def __init__(self, answer):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.requests = answer, []
        self.port = self.server_address[1]
        self.root = f"http://127.0.0.1:{self.port}"


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class Files(Server):
    """A store that is a web server, with or without ranges, and with or without sizes."""

    def __init__(self, ranges=True, sizes=True):
        super().__init__(self._answer)
        self.options, self._files, self._ranges, self._sizes = {}, {}, ranges, sizes

    def put(self, name, data, headers=()):
        """`headers` go with every reply; one that is `None` is left out."""
        self._files[name] = data, {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', **dict(headers)}

    def delete(self, name):
        del self._files[name]

    def _answer(self, handler, request, _):
        data, own = self._files.get(unquote(request.path.partition("?")[0][1:]), (None, None))
        if data is None:
            return handler.reply(404)
        if not self._sizes:
            headers = {**own, "Content-Length": None, "Transfer-Encoding": "chunked"}
            chunk = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
            return handler.reply(200, chunk + b"0\r\n\r\n", headers)
        if not (self._ranges and request.headers["Range"]):
            return handler.reply(200, data, own)
        first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
        if first >= len(data):
            return handler.reply(416, b"", {"Content-Range": f"bytes */{len(data)}"})
        last = min(last, len(data) - 1)
        headers = {**own, "Content-Range": f"bytes {first}-{last}/{len(data)}"}
        handler.reply(206, data[first : last + 1], headers)


class Proxy(Server):
    """Passes requests to a loopback port after `delay` seconds.

    `fault(request)` may return a status to reply with, "refuse" to hang up at once, "cut" to hang
    up half-way through the reply's body, or "lose" to pass the request on but not its reply.
    """

    def __init__(self, port, delay=0.0):
        super().__init__(self._answer)
        self._target, self.delay, self.fault = port, delay, lambda request: None

    def _answer(self, handler, request, body):
        time.sleep(self.delay)
        fault = self.fault(request)
        if fault == "refuse":
            return handler.drop()
        if isinstance(fault, int):
            error = b"<Error><Code>SlowDown</Code><Message>Injected.</Message></Error>"
            return handler.reply(fault, b"" if request.method == "HEAD" else error)
        target = http.client.HTTPConnection("127.0.0.1", self._target)
        try:
            headers = {k: v for k, v in request.headers.items() if k.lower() != "expect"}
            target.request(request.method, request.path, body, headers)
            reply = target.getresponse()
            body = reply.read()
        finally:
            target.close()
        if fault == "lose":
            return handler.drop()
        headers = {k: v for k, v in reply.getheaders() if k.lower() != "transfer-encoding"}
        handler.reply(reply.status, body, headers, len(body) // 2 if fault == "cut" else None)
