"""A real Envoy enforces what Envoy Gateway's policies became."""

import base64
import hashlib
import json

from tests.support.conversion import convert
from tests.support.documents import gateway, route, rule
from tests.support.envoy_gateway import (
    addresses,
    backend_traffic,
    client_traffic,
    limit,
    security,
    target,
)
from tests.support.httpproxy import Issuer, opaque


def test_protections_are_carried_or_their_routes_are_closed(live):
    issuer = Issuer()
    keys = {"type": "Inline", "inline": json.dumps({"keys": [issuer.key]})}
    token = {"provider": "staff", "claims": [{"name": "role", "values": ["admin"]}]}
    digest = base64.b64encode(hashlib.sha1(b"example").digest()).decode()
    names = "base", "users", "keys", "office", "merged", "limited", "odd", "global"
    on = {name: target("HTTPRoute", name) for name in names}
    edge = target("Gateway", "gateway")
    api_key = {"credentialRefs": [{"name": "keys"}], "extractFrom": [{"headers": ["x-key"]}]}
    result = convert(
        gateway(),
        [route(name, rule("a", f"/{name}")) for name in names],
        opaque("users", ".htpasswd", f"ann:{{SHA}}{digest}"),
        opaque("keys", "acme", "example-key"),
        security(
            "edge",
            edge,
            jwt={"providers": [{"name": "staff", "localJWKS": keys}]},
            authorization={"rules": [{"action": "Allow", "principal": {"jwt": token}}]},
        ),
        security("users", on["users"], basicAuth={"users": {"name": "users"}}),
        security("keys", on["keys"], apiKeyAuth=api_key),
        security("office", on["office"], authorization={"rules": [addresses("Allow", "10.0.0.0/8")]}),
        security("merged", on["merged"], mergeType="StrategicMerge", apiKeyAuth=api_key),
        security("odd", on["odd"], authorization={"rules": [{"action": "Allow", "cel": "true"}]}),
        backend_traffic("limited", on["limited"], rateLimit={"local": limit(1)}),
        backend_traffic("global", on["global"], rateLimit={"global": limit(1)}),
        client_traffic(
            "edge", edge, headers={"lateResponseHeaders": {"set": [{"name": "x-a", "value": "1"}]}}
        ),
    )
    live.become(live.backends("a"), result.documents)
    admin, key = issuer.bearer(role="admin"), {"x-key": "example-key"}
    password = {"authorization": "Basic " + base64.b64encode(b"ann:example").decode()}

    def fates(name, *headers):
        return [live.get(path=f"/{name}", headers=each).fate for each in headers]

    assert fates("base", {}, issuer.bearer(role="guest"), admin) == [401, 403, "a"]
    assert fates("users", admin, password) == [401, "a"]
    assert fates("keys", admin, key) == [401, "a"]
    assert fates("office", admin) == [403]
    assert fates("merged", admin, key, admin | key) == [401, 401, "a"]
    assert fates("limited", admin, admin) == ["a", 429]
    assert fates("odd", admin) + fates("global", admin) == [500, 500]
    assert live.get(path="/base", headers=admin).headers["x-a"] == "1"


def test_a_gateways_limit_that_cannot_be_carried_closes_the_gateway(live):
    result = convert(
        gateway(),
        [route(name, rule("a", f"/{name}")) for name in ("base", "own")],
        backend_traffic("edge", target("Gateway", "gateway"), rateLimit={"global": limit(1)}),
        backend_traffic("own", target("HTTPRoute", "own"), retry={}),
    )
    live.become(live.backends("a"), result.documents)
    assert [live.get(path=path).fate for path in ("/base", "/own")] == [500, 500]
