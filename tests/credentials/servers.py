"""Issuers, guarded engines and a forward proxy, all on loopback sockets."""

import base64
import contextlib
import http.client
import json
import select
import socket
import ssl
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.api.gateway.test_engine_calls import self_signed

ANSWER = [{"type": "text", "delta": "ok"}, {"type": "done"}]
CLIENT_SECRET = "s3cret+/ &=:é-of-the-client"


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.owner.requests.append(seen := Seen(self.command, self.path, self.headers, body))
        status, answer, *headers = self.server.owner.answer(seen)
        answer = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **dict(*headers)}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_DELETE = do_POST

    def log_message(self, *_):
        pass


class _Listener(ThreadingHTTPServer):
    request_queue_size = 256


class Server:
    """`answer(seen)` gives a status, bytes or JSON, and perhaps headers. By default, a workflow engine."""

    handler = _Handler

    def __init__(self, answer=None, tls=None):
        self.requests = []
        if answer:
            self.answer = answer
        self._server = _Listener(("127.0.0.1", 0), self.handler)
        self._server.owner = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.address = f"127.0.0.1:{self._server.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"

    def answer(self, seen):
        return 200, ANSWER

    def sent(self, header="authorization"):
        return [seen.headers[header] for seen in self.requests]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


def token(number):
    """As with real ones, all begin alike."""
    return f"eyJhbGciOiJub25lIn0.number-{number}/Zq81+xv74"


def bearer(number):
    return f"Bearer {token(number)}"


class TokenEndpoint(Server):
    """Gives token(1), token(2), ..., while `open` is set."""

    def __init__(self, tls=None):
        super().__init__(tls=tls)
        self.fields = {"expires_in": 3600}
        self.open = threading.Event()
        self.open.set()

    @property
    def auth(self):
        client = {"client_id": "the adapter", "client_secret": CLIENT_SECRET}
        return {"kind": "oauth2", "token_url": f"{self.url}/token", **client}

    def answer(self, seen):
        granted = {"access_token": token(len(self.requests)), "token_type": "Bearer", **self.fields}
        assert self.open.wait(60)
        return 200, granted


class _ProxyHandler(_Handler):
    def do_CONNECT(self):
        proxy = self.server.owner
        proxy.requests.append(seen := Seen("CONNECT", self.path, self.headers, b""))
        if not proxy.admits(seen):
            self.send_error(407)
            return
        host, _, port = self.path.rpartition(":")
        try:
            far = socket.create_connection((host, int(port)))
        except OSError:
            self.send_error(502)
            return
        self.send_response(200)
        self.end_headers()
        with far, contextlib.suppress(OSError):
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


class Proxy(Server):
    handler = _ProxyHandler
    PASSWORD = "p@ss/word-of-the-proxy"
    BASIC = base64.b64encode(f"ops:{PASSWORD}".encode()).decode()

    @property
    def setting(self):
        return self.url.replace("//", "//ops:p%40ss%2Fword-of-the-proxy@")

    @property
    def carried(self):
        return [(seen.method, seen.target) for seen in self.requests]

    def admits(self, seen):
        return seen.headers["proxy-authorization"] == f"Basic {self.BASIC}"

    def answer(self, seen):
        if not self.admits(seen):
            return 407, f"who is {seen.headers['proxy-authorization']}?".encode()
        url = urlsplit(seen.target)
        headers = {name: value for name, value in seen.headers.items() if "proxy" not in name.lower()}
        with contextlib.closing(http.client.HTTPConnection(url.netloc)) as far:
            far.request(seen.method, url._replace(scheme="", netloc="").geturl(), seen.body, headers)
            reply = far.getresponse()
            return reply.status, reply.read()


def server_tls(folder):
    """A server's context. Its certificate is `server.crt` in the folder."""
    self_signed(folder, "server")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    return context
