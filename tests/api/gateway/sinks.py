"""What the gateway talks to besides engines: a token issuer, and anything else that answers plain HTTP."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

ISSUER, AUDIENCE = "https://login.example.com/", "responses-adapter"


class Sink:
    """Gives every request the same answer, and keeps (path, headers, body) of each."""

    def __init__(self, body=b"", content_type="application/json", tls=None):
        self.status, self.body, self.requests = 200, body, []
        sink = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                sink.requests.append((self.path, self.headers, sent))
                answer = sink.answer()
                self.send_response(sink.status)
                self.send_header("content-type", content_type)
                self.send_header("content-length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def answer(self):
        return self.body

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Issuer(Sink):
    """Signs tokens, and serves the public halves of its `keys` as a JWKS."""

    def __init__(self):
        super().__init__()
        self.keys = {}
        self.add_key("k1")

    @property
    def settings(self):
        return {"issuer": ISSUER, "audience": AUDIENCE, "jwks_url": f"{self.url}/jwks.json"}

    def add_key(self, kid, key=None, algorithm="ES256"):
        self.keys[kid] = (key or ec.generate_private_key(ec.SECP256R1()), algorithm)

    def token(self, kid="k1", **claims):
        """A claim given as None is left out."""
        key, algorithm = self.keys[kid]
        return jwt.encode(usual_claims(**claims), key, algorithm, headers={"kid": kid})

    def pem(self, kid="k1"):
        public = self.keys[kid][0].public_key()
        return public.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    def answer(self):
        keys = [
            jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True) | {"kid": kid}
            for kid, (key, algorithm) in self.keys.items()
        ]
        return self.body or json.dumps({"keys": [{"kty": "unheard-of"}, *keys]}).encode()


def usual_claims(**claims):
    usual = {"iss": ISSUER, "aud": AUDIENCE, "sub": "ann", "exp": int(time.time()) + 600, "tenant": "lamps"}
    return {name: value for name, value in (usual | claims).items() if value is not None}
