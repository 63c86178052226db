"""Which filters are sure to answer a request themselves."""

import ipaddress
import re
from typing import NamedTuple

from isoline.analyze.simulate.arrival import Rejection
from isoline.analyze.simulate.features import Feature, upstream_name
from isoline.analyze.simulate.matching import passes, values_of
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import past_jwt_authns, tokens
from isoline.analyze.simulate.targets import ready_endpoints
from isoline.identity import Ref
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.policies import (
    AddressFilter,
    Authorization,
    Cors,
    DescriptorEntry,
    EntryKind,
    GlobalRateLimit,
    JwtAuthn,
    Network,
)
from isoline.model.rules import Forward, Rule
from isoline.model.tables import Model
from isoline.model.upstreams import Upstream


class Circumstances(NamedTuple):
    model: Model
    gateway: Ref
    request: Request
    """As rules see it."""

    def is_down(self, upstream: Upstream) -> bool:
        return not ready_endpoints(self.model, self.gateway, upstream)


def verdict(feature: Feature, rule: Rule, now: Circumstances) -> Rejection | None:
    """None if the request passes, or if only a server or the traffic of the moment can tell."""
    request = now.request
    match feature.value:
        case Cors() as cors if _answers_preflight(cors, rule, request):
            allowed = "allows" if _allows_origin(cors, request) else "does not allow"
            return Rejection(200, f"the proxy answers this preflight itself, and {allowed} its origin")
        case AddressFilter(allow, networks):
            clients = dict.fromkeys(_client(each, request) for each in networks)
            if allow != any(_contains(each, request) for each in networks):
                return Rejection(403, f"the address filter keeps out {' and '.join(clients)}")
        case JwtAuthn() if not any(token.count(".") == 2 for token in tokens(request)):
            return Rejection(401, "the request carries no JSON Web Token")
        case Authorization(upstream, fail_open=False) if now.is_down(upstream):
            return Rejection(403, f"the authorization server {upstream_name(upstream)} has no ready endpoint")
        case GlobalRateLimit(service, descriptors) if not service.fail_open and now.is_down(service.upstream):
            seen = past_jwt_authns(request, rule)
            if any(all(_has_value(entry, seen) for entry in each) for each in descriptors):
                name = upstream_name(service.upstream)
                return Rejection(500, f"the rate-limit server {name} has no ready endpoint")
    return None


def _answers_preflight(cors: Cors, rule: Rule, request: Request) -> bool:
    asks = all(any(request.values(name)) for name in ("origin", "access-control-request-method"))
    is_preflight = request.method == "OPTIONS" and asks
    forwards = cors.forwards_other_preflights and isinstance(rule.action, Forward)
    return is_preflight and (not forwards or _allows_origin(cors, request))


def _allows_origin(cors: Cors, request: Request) -> bool:
    spelt = ("(?i)" + "[^:/]+".join(map(re.escape, origin.split("*"))) for origin in cors.origins)
    tests = (ValueMatch("origin", ValueKind.REGEX, pattern) for pattern in (*spelt, *cors.origin_patterns))
    return "*" in cors.origins or any(passes(test, request.values("origin")) for test in tests)


def _client(network: Network, request: Request) -> str:
    return request.client if network.peer else request.values("x-envoy-external-address")[0]


def _contains(network: Network, request: Request) -> bool:
    addresses = ipaddress.ip_network((network.address, network.prefix_length), strict=False)
    return ipaddress.ip_address(_client(network, request)) in addresses


def _has_value(entry: DescriptorEntry, request: Request) -> bool:
    """The server is asked only about descriptors whose entries all have one."""
    if entry.kind is EntryKind.HEADER:
        return bool(values_of(entry.value, request))
    holds = all(passes(test, values_of(test.name, request)) for test in entry.headers)
    return holds != (entry.kind is EntryKind.MISMATCH)
