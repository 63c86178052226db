"""Redirects that Envoy follows itself.

Envoy routes such a request again with the headers that the backend got, and without the listener's step
that writes our internal headers. So these routes add those to the backend's answer, and Envoy copies them
from there. Neither the backend nor the client sees them.

Before it follows a redirect, Envoy looks the target's route up, and requires its name to be in a list that
keeps the request on its host. Each route has its own copy of that list. So where many rules follow redirects,
each rule of the host gets a second route that only this lookup matches, and all of those have one name.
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

from isoline.model.gateways import Host
from isoline.model.routes import CHAIN_HEADER, SERVER_NAME_HEADER
from isoline.model.rules import Forward, HeaderValue, InternalRedirects, SchemeChange, Template
from isoline.render.filters.redirect_headers import added_to_responses
from isoline.render.names import route_name
from isoline.render.protos import Fields, direct_response, extension
from isoline.render.routes.layout import REDIRECT_HEADER, SCOPE_HEADER
from isoline.render.routes.matches import with_header

_OWN_CHAIN = Template(("", "FILTER_CHAIN_NAME", ""))
_OWN_SERVER_NAME = Template(("=", "REQUESTED_SERVER_NAME", ""))
_ORIGINAL_URL = "x-envoy-original-url"
"""Envoy sets this header after the lookup, and before it routes the request again."""
_FEW_LISTS = 16
"""Up to here lists are the better choice, since the routes for the lookup slow every request down."""


class RedirectScope(NamedTuple):
    """The host within which redirects are followed."""

    scope: str
    tls: bool
    route_names: tuple[str, ...]
    lookup_name: str | None
    """The name of the host's routes for the lookup, if it has them."""


def redirect_scope(hostname: str, host: Host, scope: str) -> RedirectScope | None:
    handlings = (rule.action.handling for rule in host.rules if isinstance(rule.action, Forward))
    policies = [each.internal_redirects for each in handlings if each.internal_redirects]
    if not policies:
        return None
    revisiting = sum(each.revisits for each in policies)
    lookup_name = f"redirect to {hostname}" if revisiting > _FEW_LISTS else None
    needs_names = not lookup_name or revisiting < len(policies)
    names = tuple(sorted(set(map(route_name, host.rules)))) if needs_names else ()
    return RedirectScope(scope, host.tls, names, lookup_name)


def lookup_route(name: str, match: Fields) -> Fields:
    """It has none of its rule's protections, so it must never forward."""
    is_redirect = {"name": REDIRECT_HEADER, "present_match": True}
    is_not_followed_yet = {"name": _ORIGINAL_URL, "present_match": False}
    return direct_response(name, with_header(match, is_redirect, is_not_followed_yet), 500)


def follow_redirects(route: Fields, redirects: InternalRedirects, within: RedirectScope) -> Fields:
    lookup_name = within.lookup_name if redirects.revisits else None  # Envoy tells a revisit by the name.
    names = (lookup_name,) if lookup_name else within.route_names
    # Other hosts may be in another table or on another chain.
    predicates = [extension("own_host", AllowListedRoutesConfig(allowed_route_names=names))]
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
        SERVER_NAME_HEADER: _OWN_SERVER_NAME if within.tls else None,
        REDIRECT_HEADER: "1" if lookup_name else None,
    }
    needed = {name: value for name, value in kept.items() if value}
    # Copying a header that the answer lacks removes it, which clears the URL of an earlier redirect.
    policy["response_headers_to_copy"] = [*needed, _ORIGINAL_URL] if lookup_name else [*needed]
    return route | {
        "route": route["route"] | {"internal_redirect_policy": policy},
        "typed_per_filter_config": route["typed_per_filter_config"] | added_to_responses(needed.items()),
        "response_headers_to_remove": [*route.get("response_headers_to_remove", ()), *needed],
    }
