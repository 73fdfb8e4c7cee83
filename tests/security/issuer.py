"""An OAuth token endpoint for the client-credentials flow, on loopback and under TLS."""

import base64
import json
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from ops.stack.ports import HOST

AUDIENCE = "kafka"


class Issuer:
    """A token's audience is the scope that was asked for."""

    def __init__(self, folder, authority, secrets):
        self._secrets, self._key = secrets, rsa.generate_private_key(65_537, 2_048)
        self.lifetime_seconds, self.issued = 600, []
        modulus = _base64(self._key.public_key().public_numbers().n.to_bytes(256, "big"))
        self.keys_file = folder / "jwks.json"
        key = {"kty": "RSA", "kid": "only", "alg": "RS256", "e": "AQAB", "n": modulus}
        self.keys_file.write_text(json.dumps({"keys": [key]}))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(*authority.issue(HOST))
        self._server = ThreadingHTTPServer((HOST, 0), _Endpoint)
        self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self._server.issuer = self
        self.url = f"https://{HOST}:{self._server.server_port}/token"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, authorization, form):
        client, _, secret = base64.b64decode(authorization.split()[1]).decode().partition(":")
        if self._secrets.get(client) != secret or form["grant_type"] != ["client_credentials"]:
            return 401, {"error": "invalid_client"}
        now = int(time.time())
        claims = {"sub": client, "aud": form["scope"], "iss": self.url}
        claims |= {"iat": now, "exp": now + self.lifetime_seconds}
        parts = ({"alg": "RS256", "kid": "only"}, claims)
        signed = ".".join(_base64(json.dumps(part).encode()) for part in parts)
        signature = self._key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        self.issued.append(token := f"{signed}.{_base64(signature)}")
        return 200, {"access_token": token, "token_type": "Bearer"}


class _Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        status, answer = self.server.issuer.answer(self.headers["Authorization"], form)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps(answer).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _base64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
