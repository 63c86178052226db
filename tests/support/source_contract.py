"""Secrets and ConfigMaps that must mean the same whether they come from files or from a cluster."""

import base64
import codecs
import json
from typing import NamedTuple

from tests.support.documents import document, gateway, https
from tests.support.features import core_ref
from tests.support.httpproxy import Issuer
from tests.support.library import descriptor_set
from tests.support.pki import Certificate
from tests.support.policies import policy

CERTIFICATE = Certificate("example.com")
_PEM, _KEY = CERTIFICATE.pem.encode(), CERTIFICATE.key_pem.encode()
_KEY_SET = json.dumps({"keys": [Issuer().key]})


class Case(NamedTuple):
    holder: dict
    user: dict
    is_usable: bool = True

    @property
    def name(self):
        return self.holder["metadata"]["name"]

    def verdict(self, statuses):
        """Whether its user's status, among those by name, says that it can be used. None until it says."""
        status, type_ = statuses.get(self.user["metadata"]["name"], {}), "Accepted"
        if self.user["kind"] == "Gateway":
            listeners = {each["name"]: each for each in status.get("listeners", ())}
            status, type_ = listeners.get(self.name, {}), "ResolvedRefs"
        return {each["type"]: each["status"] == "True" for each in status.get("conditions", ())}.get(type_)


def encoded(entries):
    return {key: base64.b64encode(value).decode() for key, value in entries.items()}


def secret(name, entries, **fields):
    return document("v1", "Secret", name, data=encoded(entries), **fields)


def config_map(name, entries):
    return document("v1", "ConfigMap", name, binaryData=encoded(entries))


def key_set(name, value, key="jwks", is_usable=True, **fields):
    provider = {"name": "main", "localJWKS": {"secretName": name, "key": key}}
    return Case(secret(name, {key: value}, **fields), policy(name, jwtProviders=[provider]), is_usable)


def descriptors(name, value):
    transcoding = {"descriptorSet": {"configMapName": name, "key": "api"}}
    return Case(config_map(name, {"api": value}), policy(name, grpcPolicy={"transcoding": transcoding}))


def authorities(*holders):
    """One Gateway has a listener for each, which validates clients with it."""
    listeners, per_port = [], []
    for port, holder in enumerate(holders, 8441):
        name = holder["metadata"]["name"]
        validation = {"caCertificateRefs": [core_ref(holder["kind"], name)]}
        listeners.append(https(name, "server", port))
        per_port.append({"port": port, "tls": {"validation": validation}})
    user = gateway(*listeners, name="edge", tls={"frontend": {"default": {}, "perPort": per_port}})
    return [Case(holder, user) for holder in holders]


CASES = [
    *authorities(
        config_map("binary-ca", {"ca.crt": _PEM}),
        document("v1", "ConfigMap", "large-ca", data={"ca.crt": CERTIFICATE.pem * 60}),
        secret("ca-among-others", {"ca.crt": _PEM, "password": b"unrelated"}),
    ),
    key_set("byte-order-mark", codecs.BOM_UTF8 + _KEY_SET.encode()),
    key_set("utf-16", _KEY_SET.encode("utf-16")),
    key_set("escaped", _KEY_SET.replace('"keys"', r'"\u006beys"').encode(), key="any.name"),
    key_set("no-keys", b"{}", is_usable=False),
    key_set("release", _KEY_SET.encode(), is_usable=False, type="helm.sh/release.v1"),
    # Protobuf's fields may come in any order, and a reader skips those that it does not know.
    descriptors("unusual-start", b"\x78\x01" + descriptor_set()),
]
HOLDERS = [
    secret("server", {"tls.crt": _PEM, "tls.key": _KEY, "keystore.jks": b"\xfe\xed"}),
    *(case.holder for case in CASES),
]
USERS = list({case.user["metadata"]["name"]: case.user for case in CASES}.values())
