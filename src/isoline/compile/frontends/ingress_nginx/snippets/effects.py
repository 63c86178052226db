"""What one block of a snippet does to a location."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeVar

from msgspec.structs import replace

from isoline.api.contour.policies import DirectResponsePolicy, HeadersPolicy
from isoline.api.isoline.headers import AddedHeader, ResponseHeadersPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.schema.names import SUBDOMAIN
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.defaults import header_values
from isoline.compile.frontends.ingress_nginx.locations import Location, Spec
from isoline.compile.frontends.ingress_nginx.redirects import redirected
from isoline.compile.frontends.ingress_nginx.snippets.addresses import EVERYONE, only
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Answer, Block
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.frontends.ingress_nginx.snippets.variables import VARIABLE, translated
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.headers import has_variables
from isoline.model.matching.matches import Match
from isoline.model.record import Origin
from isoline.model.rules import Backend, Respond

P = TypeVar("P", bound=HeadersPolicy)
Constants = Mapping[str, str]


def answered(
    location: Location, origin: Origin, answer: Answer, type_: str, constants: Constants
) -> Location:
    """nginx answers before it redirects to HTTPS, and before it checks the client."""
    specs = tuple(each for each in location.specs if each.on_redirects and not each.spec.redirect_policy)
    match = location.match
    is_for_a_path = match.path != Match().path or any(each.name == ":path" for each in match.headers)
    if is_for_a_path and not Respond(answer.status).denies:
        # The answer may hide the path. With an access control, the path's other spellings are refused too.
        specs += (Spec(origin, only(EVERYONE), on_redirects=True),)
    location = replace(location, specs=specs, answers_first=True)
    if answer.url:
        url = VARIABLE.sub(lambda found: constants.get(found[1] or found[2], found[0]), answer.url)
        try:
            return redirected(location, origin, url, answer.status, answer.regex)
        except PolicyError:  # A header can have more variables than a redirect can.
            if answer.regex:
                raise
    action = direct_response(origin, DirectResponsePolicy(status_code=answer.status, body=answer.body))
    headers = {"location": answer.url} if answer.url else {"content-type": type_} if answer.body else {}
    return replace(
        location, action=action, specs=(*specs, *header_specs(origin, Block(response=headers), constants))
    )


def header_specs(origin: Origin, block: Block, constants: Constants) -> Iterator[Spec]:
    request, response = (
        {name: translated(value, constants) for name, value in headers.items()}
        for headers in (block.request | block.proxied, block.response)
    )
    added = tuple(
        AddedHeader(name=name, value=text, except_errors=not (always or has_variables(text)))
        for name, value, always in block.added
        if (text := translated(value, constants))
    )
    spec = RoutePolicySpec()
    if request:
        spec = replace(spec, request_headers_policy=_changes(HeadersPolicy(), request))
    if response or added:
        spec = replace(spec, response_headers_policy=_changes(ResponseHeadersPolicy(add=added), response))
    if request or response or added:
        yield Spec(origin, spec, on_redirects=True)


def _changes(policy: P, headers: dict[str, str]) -> P:
    values = header_values({name: value for name, value in headers.items() if value})
    return replace(policy, set=values, remove=tuple(name for name, value in headers.items() if not value))


def with_server_name(location: Location, settings: Mapping[str, str], constants: Constants) -> Location:
    """For `proxy_ssl_name` and `proxy_ssl_server_name`."""

    def named(backend: Backend) -> Backend:
        if not (backend.upstream and (tls := backend.upstream.tls)):
            return backend
        name = translated(settings.get("proxy_ssl_name", "$proxy_host"), constants).lower()
        if not (len(name) <= 253 and re.fullmatch(SUBDOMAIN, name)):
            raise SnippetError("proxy_ssl_name is not one DNS name")
        is_sent = tls.server_name or settings.get("proxy_ssl_server_name") == "on"
        tls = replace(tls, server_name=name if is_sent else "", dns_names=(name,) * tls.verified)
        return replace(backend, upstream=replace(backend.upstream, tls=tls))

    asks = "proxy_ssl_name" in settings or settings.get("proxy_ssl_server_name") == "on"
    return location.with_backends(named) if asks else location
