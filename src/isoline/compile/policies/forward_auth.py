"""Forward authentication: which server Envoy may ask, and what it tells that server."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.shared import seconds
from isoline.api.isoline.forward_auth import ForwardAuthPolicy
from isoline.api.isoline.route_policy import RoutePolicy, RoutePolicySpec
from isoline.api.isoline.servers import service_at
from isoline.compile.findings import PolicyError
from isoline.compile.policies.address_filter import client_networks
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.compile.policies.credentials import own_header
from isoline.compile.policies.sent_headers import sent_headers, with_variables
from isoline.compile.policies.servers import check_private_authority, permitted_server, server_at
from isoline.compile.resolve.certificate_delegations import verified
from isoline.identity import Ref
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.record import Origin, sorted_set
from isoline.model.reports import Finding
from isoline.model.upstreams import Protocol, Upstream

_URL = re.compile("([^/]*//([^/?]*))/?(.*)", re.DOTALL)
_LONGEST_WAIT = 3600
DESCRIPTION = {
    "x-original-url": "${scheme}://${host}${path}",
    "x-original-uri": "${path}",
    "x-original-method": "${method}",
    "x-forwarded-method": "${method}",
    "x-forwarded-proto": "${scheme}",
    "x-forwarded-host": "${host}",
    "x-forwarded-uri": "${path}",
    "x-forwarded-for": "${clientAddress}",
    "x-real-ip": "${clientAddress}",
}
"""Servers decide by one or another of these, so a client must be able to choose none."""


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[ForwardAuth]:
    if not (policy := spec.forward_auth_policy):
        return
    origin = origin.at("forwardAuthPolicy")
    url = _URL.fullmatch(policy.url)
    if url is None or "$" in url[2]:
        raise PolicyError(origin.at("url"), INVALID, "must have a host, with no variable in it")
    if not 0 < (timeout := seconds(policy.timeout) or 0) <= _LONGEST_WAIT:
        raise PolicyError(origin.at("timeout"), INVALID, "must be more than 0, and at most 1h")
    headers = sent_headers(origin.at("requestHeaders"), policy.request_headers)
    identity = enumerate(policy.identity_headers)
    server = _server(origin, url[1], policy, context)
    yield ForwardAuth(
        server,
        policy.method,
        with_variables(origin.at("url"), f"/{url[3]}"),
        tuple(sorted(({"host": url[2]} | DESCRIPTION | headers).items())),
        sorted_set(own_header(origin.at("identityHeaders", n), name) for n, name in identity),
        policy.sign_in_url and with_variables(origin.at("signInURL"), policy.sign_in_url),
        policy.cookies_on_errors,
        client_networks(origin.at("exemptClients"), policy.exempt_clients),
        timeout,
        _could_be_local(server) and not context.resolvers.services.allows_local_addresses,
    )


def _could_be_local(server: Upstream) -> bool:
    """Whether neither Kubernetes nor a certificate vouches for the server's address."""
    return bool(server.address) and not (server.tls and server.tls.verified)


def _server(origin: Origin, url: str, policy: ForwardAuthPolicy, context: Context) -> Upstream:
    """An Ingress can have no ReferenceGrant, and has always been able to name any server."""
    here, services, ref = origin.at("url"), context.resolvers.services, service_at(url)
    is_free = services.allows_external_names or origin.ref.kind != RoutePolicy.kind
    if policy.validation and not url.startswith("https:"):
        raise PolicyError(here, INVALID, "must start with https://, since validation is set")
    if policy.skip_verification and not ref:
        raise PolicyError(origin.at("skipVerification"), INVALID, "needs a url that names a Service")
    try:
        upstream = server_at(here, url, context.resolvers)
    except PolicyError as error:
        raise PolicyError.of(error.finding, INVALID) from None
    if not is_free:
        upstream = permitted_server(here, url, upstream, _is_private(policy), context)
    elif ref:
        target = services.resolve(here, ref, upstream.port, Protocol.HTTP1)
        if isinstance(target, Finding):
            context.findings.warn(here, target.reason, f"{target.message}, so the name is looked up in DNS")
        else:
            upstream = replace(target.upstream, tls=None if target.stand_in else upstream.tls)
    if upstream.address and upstream.service == origin.ref:  # All who ask one server share its cluster.
        upstream = replace(upstream, service=Ref("server", "", upstream.address.address))
    if upstream.tls and policy.skip_verification:
        return replace(upstream, tls=replace(upstream.tls, verified=False))
    if policy.validation:
        secrets = context.resolvers.secrets
        return verified(upstream, origin.at("validation"), policy.validation, secrets, INVALID)
    return upstream


def _is_private(policy: ForwardAuthPolicy) -> bool:
    return bool(policy.validation or policy.skip_verification)


def _for_gateway(origin: Origin, spec: RoutePolicySpec, context: Context, gateway: Ref) -> tuple[()]:
    policy = spec.forward_auth_policy if origin.ref.kind == RoutePolicy.kind else None
    if policy and _is_private(policy) and (url := _URL.match(policy.url)):
        check_private_authority(origin.at("forwardAuthPolicy", "url"), url[1], context, gateway)
    return ()


COMPILER = PolicyCompiler(_compile, convert=None, for_gateway=_for_gateway)
