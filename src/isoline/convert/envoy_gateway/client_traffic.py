"""The fields of a ClientTrafficPolicy. Most are settings of the whole controller here."""

from isoline.convert.envoy_gateway.draft import Carrier, Draft
from isoline.convert.envoy_gateway.reading import Fields
from isoline.convert.manifests import Document, fields

ADDRESS_FIELDS = ("clientIPDetection", "proxyProtocol", "enableProxyProtocol")

CONFIGURATION_KEYS = {
    "timeout.http.requestReceivedTimeout": "timeouts.request-timeout",
    "timeout.http.idleTimeout": "timeouts.connection-idle-timeout",
    "timeout.http.streamIdleTimeout": "timeouts.stream-idle-timeout",
    "path.disableMergeSlashes": "disableMergeSlashes",
    "path.escapedSlashesAction": "escapedSlashes",
    "headers.withUnderscoresAction": "headersWithUnderscores",
    "tls.minVersion": "tls.minimum-protocol-version",
    "tls.maxVersion": "tls.maximum-protocol-version",
    "tls.ciphers": "tls.cipher-suites",
    "tls.ecdhCurves": "tls.ecdh-curves",
    "connection.connectionLimit": "listener.max-connections-per-listener",
    "connection.bufferLimit": "listener.per-connection-buffer-limit-bytes",
    "http2.maxConcurrentStreams": "listener.http2-max-concurrent-streams",
    "http2.initialStreamWindowSize": "listener.http2-stream-window-bytes",
    "http2.initialConnectionWindowSize": "listener.http2-connection-window-bytes",
}


def _trusted_hops(spec: Fields, draft: Draft) -> Document:
    hops = spec.child("clientIPDetection").child("xForwardedFor").get("numTrustedHops", 0)
    draft.client_address |= fields(trustedHops=hops or None)
    return {}


def _proxy_protocol(spec: Fields, draft: Draft) -> Document:
    spec.child("proxyProtocol")
    if spec.get("enableProxyProtocol", False) or "proxyProtocol" in spec:
        draft.client_address["proxyProtocol"] = True
    return {}


def _headers(spec: Fields, draft: Draft) -> Document:
    given = spec.child("headers")
    if "earlyRequestHeaders" in given:
        # Routes, checks and backends may trust a header that no client could set.
        message = "has no counterpart: requestHeadersPolicy acts after routing and the protections"
        draft.obstacles.append(given.error("earlyRequestHeaders", message).finding)
        given.raw("earlyRequestHeaders")
    late = given.child("lateResponseHeaders")
    values = [{"name": each.text("name"), "value": each.text("value")} for each in late.children("set")]
    return fields(responseHeadersPolicy=fields(set=values, remove=late.texts("remove")))


def _tls(spec: Fields, draft: Draft) -> Document:
    if "clientValidation" in (given := spec.child("tls")):
        message = "belongs in the Gateway's spec.tls.frontend"
        draft.obstacles.append(given.error("clientValidation", message).finding)
        given.raw("clientValidation")
    return {}


def _one_by_one(*path: str) -> Carrier:
    """Carries nothing, but has the fields under `path` reported each by itself."""

    def enter(given: Fields, _: Draft) -> Document:
        for key in path:
            given = given.child(key)
        return {}

    return Carrier(enter)


CARRIERS = {
    "clientIPDetection": Carrier(_trusted_hops),
    "proxyProtocol": Carrier(_proxy_protocol),
    "enableProxyProtocol": Carrier(_proxy_protocol),
    "headers": Carrier(_headers),
    "tls": Carrier(_tls),
    "timeout": _one_by_one("timeout", "http"),
    **{key: _one_by_one(key) for key in ("path", "connection", "http2")},
}
