"""An OpenID Connect provider that others wrote, on Authlib, and clients that log in there."""

import base64
import http.client
import json
import logging
import os
import threading
import warnings
from contextlib import closing, contextmanager
from unittest import mock
from urllib.parse import urlsplit

from tests.support.credentials import secret

with warnings.catch_warnings(record=True):  # It uses parts of Authlib that are deprecated.
    import flask
    import oidc_provider_mock
    from werkzeug.serving import make_server


@contextmanager
def serving(app, **options):
    """The port of a WSGI application on 127.0.0.1."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True, **options)
    thread = threading.Thread(target=server.serve_forever, args=[0.05])
    thread.start()
    try:
        yield server.port
    finally:
        server.shutdown()
        thread.join()


class Provider:
    """It takes only registered clients, with their secrets and redirect URIs."""

    needs_registration = True

    def __init__(self):
        self.app = oidc_provider_mock.app(require_client_registration=self.needs_registration)
        self.app.after_request(self._after)
        self.url = None
        self.requests = []
        """The path and the parameters of each."""
        self.changes = {}
        """By path, a function that changes the JSON of the answer."""

    @classmethod
    @contextmanager
    def running(cls, **options):
        provider = cls()
        with (
            mock.patch.dict(os.environ, AUTHLIB_INSECURE_TRANSPORT="1"),
            serving(provider.app, **options) as port,
        ):
            provider.url = f"{'https' if options else 'http'}://127.0.0.1:{port}"
            yield provider

    def client(self, origin, *policies):
        """Registers one. Returns an `oidcPolicy` and its Secret."""
        uris = [f"{origin}/.isoline/login/default/{each}/callback" for each in policies or ["policy"]]
        client = self.app.test_client().post("/oauth2/clients", json={"redirect_uris": uris}).json
        spec = {"issuer": self.url, "clientID": client["client_id"], "secretName": "client"}
        return spec, secret("client", **{"client-secret": client["client_secret"] + "\n"})

    def user(self, name, **claims):
        self.app.test_client().put(f"/users/{name}", json=claims)

    def revoke(self, name):
        self.app.test_client().post(f"/users/{name}/revoke-tokens")

    def authorize(self, url, user):
        """Where the provider sends a user who has logged in."""
        assert url.startswith(f"{self.url}/oauth2/authorize?")
        answer = self.app.test_client().post(url, data={"sub": user})
        assert answer.status_code == 302, answer.text
        return answer.location

    def grants(self):
        return [form["grant_type"] for path, form in self.requests if path == "/oauth2/token"]

    def _after(self, response):
        self.requests.append((flask.request.path, flask.request.values.to_dict()))
        if change := self.changes.get(flask.request.path):
            response.set_data(json.dumps(change(response.json)))
        return response


def with_claims(**claims):
    """A change to the token endpoint's answer."""

    def change(answer):
        head, payload, signature = answer["id_token"].split(".")
        text = json.dumps(json.loads(base64.urlsafe_b64decode(payload + "==")) | claims)
        payload = base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")
        return answer | {"id_token": f"{head}.{payload}.{signature}"}

    return change


def ask(live, target, headers, method="GET"):
    """The status, the headers and the body. Unlike `live.get`, it keeps cookies apart."""
    with closing(http.client.HTTPConnection(live.address, 80 + live.offset, timeout=60)) as connection:
        connection.request(method, target, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.headers, response.read()


class Visitor:
    """A client with cookies, which it keeps past their time."""

    def __init__(self, live, provider, name="ann", host="example.com"):
        self.live, self.provider, self.name, self.host = live, provider, name, host
        self.cookies, self.location, self.seen = {}, None, None

    def get(self, target="/", method="GET", **headers):
        """The status."""
        cookie = "; ".join(f"{name}={value}" for name, value in self.cookies.items())
        headers = {"host": self.host, "cookie": cookie} | headers
        status, answer, body = ask(self.live, target, headers, method)
        for each in answer.get_all("set-cookie", ()):
            name, _, self.cookies[name] = each.partition(";")[0].partition("=")
            if "1970" in each.partition(";")[2]:
                del self.cookies[name]
        self.location, self.seen = answer["location"], json.loads(body) if status == 200 else None
        return status

    def visit(self, target="/"):
        """Follows redirects, and logs in where asked. Returns the last status."""
        for _ in range(8):
            if (status := self.get(target)) != 302:
                return status
            if self.location.startswith(self.provider.url):
                self.location = self.provider.authorize(self.location, self.name)
            assert self.location.startswith(f"http://{self.host}/")
            target = urlsplit(self.location)._replace(scheme="", netloc="").geturl()
        raise AssertionError("the redirects do not end")

    def expire(self):
        """Drops what a browser drops when the access token's time is up."""
        self.cookies = {name: value for name, value in self.cookies.items() if "refresh" in name}
