"""Redirects that Envoy follows itself.

Envoy routes such a request again with the headers that the backend got, and without the listener's step
that writes our internal headers. So these routes add those to the backend's answer, and Envoy copies them
from there. Neither the backend nor the client sees them.
"""

from typing import NamedTuple

from envoy.extensions.internal_redirect.allow_listed_routes.v3.allow_listed_routes_config_pb2 import (
    AllowListedRoutesConfig,
)
from envoy.extensions.internal_redirect.previous_routes.v3.previous_routes_config_pb2 import (
    PreviousRoutesConfig,
)
from envoy.extensions.internal_redirect.safe_cross_scheme.v3.safe_cross_scheme_config_pb2 import (
    SafeCrossSchemeConfig,
)

from isoline.model.routes import CHAIN_HEADER, SERVER_NAME_HEADER
from isoline.model.rules import HeaderValue, InternalRedirects, SchemeChange, Template
from isoline.render.filters.redirect_headers import added_to_responses
from isoline.render.protos import Fields, extension
from isoline.render.routes.layout import SCOPE_HEADER

_OWN_CHAIN = Template(("", "FILTER_CHAIN_NAME", ""))
_OWN_SERVER_NAME = Template(("=", "REQUESTED_SERVER_NAME", ""))


class RedirectScope(NamedTuple):
    """The host within which redirects are followed."""

    scope: str | None
    tls: bool
    route_names: tuple[str, ...]
    may_share_chain: bool


def follow_redirects(route: Fields, redirects: InternalRedirects, within: RedirectScope) -> Fields:
    predicates = []
    if within.scope or within.tls:  # Other hosts may be in another table or on another chain.
        own_routes = AllowListedRoutesConfig(allowed_route_names=within.route_names)
        predicates.append(extension("own_host", own_routes))
    if redirects.scheme_change is SchemeChange.SAFE:
        predicates.append(extension("safe_cross_scheme", SafeCrossSchemeConfig()))
    if not redirects.revisits:
        predicates.append(extension("previous_routes", PreviousRoutesConfig()))
    policy = {
        "max_internal_redirects": {"value": redirects.limit},
        "redirect_response_codes": redirects.statuses,
        "allow_cross_scheme_redirect": redirects.scheme_change is not SchemeChange.NEVER,
        "predicates": predicates,
    }
    kept: dict[str, HeaderValue | None] = {
        SCOPE_HEADER: within.scope,
        CHAIN_HEADER: _OWN_CHAIN if within.tls else None,
        SERVER_NAME_HEADER: _OWN_SERVER_NAME if within.tls and within.may_share_chain else None,
    }
    needed = {name: value for name, value in kept.items() if value}
    policy["response_headers_to_copy"] = [*needed]
    route = route | {"route": route["route"] | {"internal_redirect_policy": policy}}
    if not needed:
        return route
    return route | {
        "typed_per_filter_config": route["typed_per_filter_config"] | added_to_responses(needed.items()),
        "response_headers_to_remove": [*route.get("response_headers_to_remove", ()), *needed],
    }
