"""Values for the fuzzer: ordinary ones that take an object deep into the compiler, and hostile ones."""

import re

from isoline.api.kinds import KINDS
from isoline.api.schema.declarations import IntOrString
from tests.support.generate import HOSTILE

ORDINARY = {
    str: [
        *("one", "one", "x-one", "X-Two", "/a", "/a/b", "a.example.com", "*.example.com", "example.com/a"),
        *("5s", "100ms", "1", "1.5", "100Mi", "https://a.example.com", "GET", "spiffe://example.com/a"),
    ],
    int: [1, 2, 10, 100, 302, 503],
    IntOrString: [8080, "http"],
    float: [1.0, 1.5],
    bool: [True, True, False],
    dict: [{}],
}

# Each is tried on the kind and the keys that lead to a value, as in `HTTPRoute.spec.hostnames`.
_HINTS = {
    r"^Gateway\..*listeners\.port$": [81, 444],
    r"listeners\.port$": [80, 443, 9000],
    r"listeners\.protocol$": ["HTTP", "HTTPS", "TLS", "TCP", "UDP"],
    r"parentRefs?\.name$": ["isoline"],
    r"parentRefs?\.kind$": ["Gateway"],
    r"(parentRefs?|from|kinds)\.group$": ["gateway.networking.k8s.io"],
    r"(from|kinds)\.kind$": ["HTTPRoute"],
    r"(parametersRef|extensionRef)\.group$": ["isoline.dev"],
    r"parametersRef\.kind$": ["GatewayParameters"],
    r"extensionRef\.kind$": [kind.kind for kind in KINDS if kind.group == "isoline.dev"],
    r"ertificateRefs?\.kind$": ["Secret"],
    r"\.kind$": ["Service"],
    r"\.group$": [""],
    r"targetRefs\.sectionName$|port\.name$": ["web"],
    r"sectionName$": ["http"],
    r"[pP]ort(\.number)?$": [80],
    r"[nN]amespaces?$": ["default"],
    r"[cC]lassName$": ["isoline"],
    r"(Refs?|[sS]ervices?|includes?)\.name$|[sS]ecret(Name)?$|\.key$": ["one"],
    r"(hostnames?|fqdn|hosts?|subjectNames?|omain)$": ["a.example.com", "b.example.com"],
    r"(path\.value|[pP]refix|[pP]ath|exact|replacement|FullPath|PrefixMatch)$": ["/a", "/a/b"],
    r"(imeout|nterval|uration|[wW]indow|[aA]ge|backoff)$": ["5s", "1s"],
    r"[oO]rigins?$": ["https://a.example.com"],
    r"cidr$|addresses\.value$|[rR]anges$": ["10.0.0.0/8", "10.0.0.1"],
    r"ProtocolVersion$": ["1.2", "1.3"],
    r"strategy$": ["RequestHash", "Cookie", "Random", "WeightedLeastRequest"],
    r"[sS]tatusCode$": [302, 429],
    r"creationTimestamp$": ["2020-01-01T00:00:00Z"],
}


def hints(kind, keys):
    where = ".".join((kind, *keys))
    return next((values for pattern, values in _HINTS.items() if re.search(pattern, where)), [])


# Each makes a careless regex take exponential time.
PUMPS = [f"{unit * 40}!" for unit in ("a", "a.", "a-", "1", "1s", "ms", "/a", "%20", " ")]
_TEXT = [
    *HOSTILE,
    *PUMPS,
    *("0", "-1", "-1s", "1ns", "0.0001ms", ".s", "9" * 30 + "h", "1e999", "nan", "inf", "infinity", "²", "٣"),
    *("::", "::/0", "0.0.0.0/33", "fe80::1%lo", "http://", "http://[", "a/b/c", "{}", '{"keys": [{}]}'),
]
MISTYPED = [None, [], [None], [[]], {}, {"": None}, "one", 1, 1.5, True]
_NUMBERS = [0, -1, 1, 99, 101, 199, 600, 65535, 65536, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64, 1e308]


def hostile(value):
    """What to put in place of this."""
    if isinstance(value, str):
        return _TEXT
    if isinstance(value, dict):
        texts = ({"key": text} for text in _TEXT)
        return [*texts, *(dict.fromkeys(value, text) for text in _TEXT), *({text: "one"} for text in _TEXT)]
    return [not value] if isinstance(value, bool) else _NUMBERS
