"""A client on a bare socket, for requests that are slow, unfinished or never read."""

import http.client
import json
import socket
from urllib.parse import urlsplit

from tests.support import strict
from tests.support.adapter import SECRET


class RawClient:
    def __init__(self, adapter, *, small_buffer=False):
        self.socket = socket.socket()
        self.socket.settimeout(30)
        if small_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.socket.connect(("127.0.0.1", urlsplit(adapter.url).port))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)
        return self

    def begin(self, method, path, secret=SECRET, **headers):
        """Sends a request's headers. An underscore in a name is a hyphen."""
        lines = [f"{method} {path} HTTP/1.1", "host: x", f"authorization: Bearer {secret}"]
        lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
        return self.send("\r\n".join([*lines, "", ""]).encode())

    def begin_body(self, path, size, secret=SECRET, **headers):
        """Returns once the adapter has agreed to read a body of this size."""
        self.begin("POST", path, secret, content_length=size, expect="100-continue", **headers)
        assert self.socket.recv(1000) == b"HTTP/1.1 100 Continue\r\n\r\n"
        return self

    def reply(self):
        reply = http.client.HTTPResponse(self.socket)
        reply.begin()
        return reply

    def refusal(self):
        reply = self.reply()
        body, self.headers = json.loads(reply.read()), reply.headers
        strict.check_body(body)
        assert reply.headers["x-request-id"].startswith("req_")
        return reply.status, body["error"]["code"]

    def rest(self):
        """All that comes until the adapter ends the connection."""
        data = b""
        try:
            while chunk := self.socket.recv(1 << 20):
                data += chunk
        except ConnectionResetError:
            pass
        return data
