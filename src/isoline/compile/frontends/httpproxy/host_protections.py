"""Reads the protections of a `virtualhost`."""

from msgspec.structs import replace

from isoline.api.contour.httpproxy import VirtualHost
from isoline.api.contour.security import AuthorizationServer
from isoline.compile.claims import HostPolicy
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.frontends.httpproxy.protections import BAD_HOST_LIMIT, JWT, Protections, Server
from isoline.compile.policies.address_filter import address_filters
from isoline.compile.policies.authorization import authorization_server
from isoline.compile.policies.global_rate_limit import descriptors
from isoline.compile.policies.jwt_authn import jwt_authn
from isoline.compile.policies.local_rate_limit import local_limits
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import Policies
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.record import Origin


def read_protections(
    origin: Origin, spec: VirtualHost, resolvers: Resolvers, findings: Findings
) -> Protections:
    """After an error, the address filter that was already read still covers the redirects to HTTPS."""
    found = Protections(origin, broken=True)
    with findings.catching():
        found = replace(found, addresses=_addresses(origin, spec, findings))
        found = _with_limits(found, spec, resolvers, findings)
        found = _with_providers(found, spec, resolvers, findings)
        server = _server(origin.at("authorization"), spec, resolvers, findings)
        return replace(found, server=server, broken=False)
    return found


def global_policy(gateway: Ref, resolvers: Resolvers) -> HostPolicy | None:
    """`globalExtAuth`, for the plain-HTTP hosts that have no root."""
    server, origin = resolvers.settings.global_authorization, Origin(gateway)
    if server is None or (server.auth_policy and server.auth_policy.disabled):
        return None
    try:
        return HostPolicy(origin, Policies([_rerouting(origin, server, resolvers)]))
    except PolicyError:
        return HostPolicy(origin, broken=True)


def _addresses(origin: Origin, spec: VirtualHost, findings: Findings) -> tuple[AddressFilter, ...]:
    try:
        return address_filters(origin, spec.ip_allow_policy, spec.ip_deny_policy)
    except PolicyError as error:
        if spec.ip_allow_policy and spec.ip_deny_policy:
            raise
        findings.errors.append(error.finding)  # Contour reports a bad entry under both reasons.
        raise PolicyError.of(error.finding, "IPFilterError/IPFilterPolicyNotValid") from None


def _with_limits(
    found: Protections, spec: VirtualHost, resolvers: Resolvers, findings: Findings
) -> Protections:
    here = found.origin.at("rateLimitPolicy")
    wanted = None
    if policy := spec.rate_limit_policy:
        found = replace(
            found, local_limits=local_limits(here.at("local"), policy.local, findings, BAD_HOST_LIMIT)
        )
        wanted = descriptors(here.at("global"), policy.global_, BAD_HOST_LIMIT)
    if wanted is None and (
        service := resolvers.extensions.rate_limit_service(resolvers.settings.default_gateway)
    ):
        wanted = descriptors(here.at("global"), service.default_policy, BAD_HOST_LIMIT)
    return replace(found, descriptors=wanted)


def _with_providers(
    found: Protections, spec: VirtualHost, resolvers: Resolvers, findings: Findings
) -> Protections:
    checks: dict[str, JwtAuthn | None] = {}
    default = ""
    for position, provider in enumerate(spec.jwt_providers):
        here = found.origin.at("jwtProviders", position)
        if not (spec.tls and spec.tls.secret_name):
            raise PolicyError(here, f"{JWT}JWTVerificationNotPermitted", "needs a host that terminates TLS")
        if provider.name in checks:
            raise PolicyError(
                here.at("name"), f"{JWT}DuplicateProviderName", "is that of an earlier provider"
            )
        if provider.default and default:
            message = "only one provider can be the default"
            raise PolicyError(here.at("default"), f"{JWT}MultipleDefaultProvidersSpecified", message)
        if provider.default:
            default = provider.name
        checks[provider.name] = None
        with findings.catching():
            checks[provider.name] = jwt_authn(here, provider, resolvers)
    return replace(found, providers=tuple(checks.items()), default_provider=default)


def _server(origin: Origin, spec: VirtualHost, resolvers: Resolvers, findings: Findings) -> Server | None:
    own = spec.authorization
    server = own if own and own.extension_ref.name else resolvers.settings.global_authorization
    if server is None:
        if own:
            findings.warn(origin, IGNORED_FIELD, "has no effect without extensionRef or globalExtAuth")
        return None
    if server is own and spec.tls is None:
        message = "is enforced, but without tls clients send their credentials in the clear"
        findings.warn(origin, "AuthError/AuthNotPermitted", message)
    policy, authorization = (own or server).auth_policy, None
    with findings.catching():
        authorization = _rerouting(origin, replace(server, auth_policy=policy), resolvers)
    return Server(authorization, by_default=not (policy and policy.disabled))


def _rerouting(origin: Origin, spec: AuthorizationServer, resolvers: Resolvers) -> Authorization:
    return replace(authorization_server(origin, spec, resolvers), reroutes=True)
