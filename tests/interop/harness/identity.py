"""oidc-provider-mock as the company's identity provider, and nginx in front of the server."""

import re
import threading
import time
from datetime import timedelta
from pathlib import Path
from typing import Any

import flask
import oidc_provider_mock
import requests
from authlib import jose
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from werkzeug.serving import make_server

from harness import certificates
from harness.processes import Spawn, free_port


class Provider:
    """`ann` is in the group `traders`, and `eve` in none that counts."""

    def __init__(self) -> None:
        app = oidc_provider_mock.app(require_nonce=True, access_token_max_age=timedelta(hours=1))
        app.before_request(self._check_pkce)
        app.after_request(self._keep_to_loopback)
        app.after_request(self._renew_id_token)
        self._server = make_server("127.0.0.1", free_port(), app, threaded=True)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        self.url, self.verified_challenges = f"http://127.0.0.1:{self._server.port}", 0
        for name, group in [("ann", "traders"), ("eve", "canteen")]:
            requests.put(f"{self.url}/users/{name}", json={"email": f"{name}@example.com", "groups": [group]})
        self.section = f'[serve.oidc]\nissuer = "{self.url}"\nclient_id = "gatecast"\naudiences = ["api"]\n'
        self.section += 'client_secret_env = "OIDC_SECRET"\n'

    def _check_pkce(self) -> None:
        """The mock passes over PKCE."""
        self._storage, request = flask.g.oidc_provider_mock_storage, flask.request
        if request.path == "/oauth2/authorize":
            assert request.args["code_challenge_method"] == "S256"
            self._challenge = request.args["code_challenge"]
        if request.form.get("grant_type") == "authorization_code":
            assert create_s256_code_challenge(request.form["code_verifier"]) == self._challenge
            self.verified_challenges += 1

    def _keep_to_loopback(self, response: flask.Response) -> flask.Response:
        """The mock's form links to a style on another host."""
        if response.mimetype == "text/html":
            response.set_data(re.sub(rb"<link[^>]*>", b"", response.get_data()))
        return response

    def _renew_id_token(self, response: flask.Response) -> flask.Response:
        """Unlike most providers, the mock gives no ID token for a refresh token."""
        if flask.request.form.get("grant_type") == "refresh_token" and response.status_code == 200:
            renewed = self.token(aud="gatecast", sub="ann", email="ann@example.com")
            response.set_data(flask.json.dumps(response.json | {"id_token": renewed}))
        return response

    def rotate_key(self) -> None:
        self._storage.jwk = jose.RSAKey.generate_key(is_private=True)

    def token(self, key: Any = None, **changes: object) -> str:
        claims = {
            "iss": self.url,
            "aud": "api",
            "sub": "job",
            "groups": ["traders"],
            "exp": int(time.time()) + 600,
        }
        header = {"alg": "RS256", "kid": self._storage.jwk.as_dict()["kid"]}
        return jose.jwt.encode(header, claims | changes, key or self._storage.jwk).decode()

    def stop(self) -> None:
        self._server.shutdown()
        self._server.server_close()


def behind_nginx(folder: Path, spawn: Spawn, port: int) -> str:
    """The address of the server under /desk/, with TLS and the manual's settings."""
    manual = (Path(__file__).parents[3] / "docs/governance.md").read_text()
    location = manual.split("```nginx\n")[1].split("```")[0].replace("8080", str(port))
    own, identity = free_port(), certificates.make(folder, "nginx")
    paths = "".join(
        f"{kind}_temp_path {folder};" for kind in ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    )
    keys = f"ssl_certificate {identity.certificate}; ssl_certificate_key {identity.key};"
    tls = f"listen 127.0.0.1:{own} ssl; {keys}"
    main = f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
    (folder / "nginx.conf").write_text(
        f"{main} http {{ access_log off; {paths} server {{ {tls} {location} }} }}"
    )
    spawn("nginx", "-e", "stderr", "-c", folder / "nginx.conf").wait_for_port(own)
    return f"https://127.0.0.1:{own}/desk/"
