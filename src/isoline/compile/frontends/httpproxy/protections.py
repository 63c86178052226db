"""The protections that a root HTTPProxy sets for its virtual host, and how a route overrides them."""

from msgspec.structs import replace

from isoline.api.contour.httpproxy import Route, VirtualHost
from isoline.api.contour.security import AuthorizationServer
from isoline.compile.claims import PolicyLayer
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.frontends.httpproxy.routes import ParsedRoute
from isoline.compile.policies.address_filter import address_filters
from isoline.compile.policies.authorization import authorization_server, with_context
from isoline.compile.policies.global_rate_limit import descriptors, global_limit
from isoline.compile.policies.jwt_authn import jwt_authn
from isoline.compile.policies.local_rate_limit import BAD_ROUTE_LIMIT, local_limits, with_own_buckets
from isoline.compile.resolve.resolvers import Resolvers
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.global_rate_limit import Descriptors
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.record import Origin, Record

_BAD_HOST_LIMIT = "VirtualHostError/RateLimitPolicyNotValid"
_JWT = "JWTVerificationError/"
_PLAIN_ROUTE = Route()


class HostAuthorization(Record, frozen=True):
    authorization: Authorization | None
    """None if the server cannot be built. The routes that need it then fail closed."""
    by_default: bool


class Protections(Record, frozen=True):
    origin: Origin
    addresses: tuple[AddressFilter, ...] = ()
    local_limits: tuple[LocalRateLimit, ...] = ()
    descriptors: Descriptors | None = None
    providers: tuple[tuple[str, JwtAuthn | None], ...] = ()
    """JWT providers by name. None if one cannot be built: the routes that need it then fail closed."""
    default_provider: str = ""
    server: HostAuthorization | None = None
    broken: bool = False
    """The virtual host has an error, so all its routes fail closed."""

    def host_layer(self, resolvers: Resolvers, findings: Findings) -> PolicyLayer:
        policies = self.of(None, resolvers, findings)
        return PolicyLayer(self.origin, policies or Policies(self.addresses), broken=policies is None)

    def addresses_of(self, route: ParsedRoute | None) -> tuple[AddressFilter, ...]:
        return (route.policies.of(AddressFilter) if route else ()) or self.addresses

    def protects(self, spec: Route) -> bool:
        """Whether the route is meant to be protected, even if that cannot be built."""
        lists = self.addresses or spec.ip_allow_policy or spec.ip_deny_policy
        return bool(self.broken or lists) or self.wants_credentials(spec)

    def wants_credentials(self, spec: Route) -> bool:
        return self._is_authorized(spec) or bool(self._provider(spec))

    def of(self, route: ParsedRoute | None, resolvers: Resolvers, findings: Findings) -> Policies | None:
        """All policies of a route, or without a route the host's defaults. None means: fail closed."""
        if self.broken:
            return None
        spec = route.spec if route else _PLAIN_ROUTE
        authorizations = self._authorizations(spec)
        tokens = self._jwt_authns(route, self._provider(spec), findings)
        if authorizations is None or tokens is None:
            return None
        origin, wanted, reason = self.origin, self.descriptors, _BAD_HOST_LIMIT
        if route and route.descriptors is not None:
            origin, wanted, reason = route.origin, route.descriptors, BAD_ROUTE_LIMIT
        with findings.catching():
            here = origin.at("rateLimitPolicy", "global")
            gateway = resolvers.settings.default_gateway
            limit = global_limit(here, wanted, gateway, resolvers, findings, reason)
            own = route.policies if route else NO_POLICIES
            if route and route.origin.ref.namespace != self.origin.ref.namespace:
                # Any root can include the route, and must not spend the tokens of another's clients.
                own = with_own_buckets(own, self.origin.ref.namespace)
            # A route's address filter or local limit replaces its host's.
            inherited = Policies((*self.addresses, *self.local_limits)).without(*map(type, own))
            return Policies((*own, *inherited, *tokens, *authorizations, limit))
        return None

    def _is_authorized(self, spec: Route) -> bool:
        if self.server is None:
            return False
        return not spec.auth_policy.disabled if spec.auth_policy else self.server.by_default

    def _authorizations(self, spec: Route) -> tuple[Authorization, ...] | None:
        if not (self.server and self._is_authorized(spec)):
            return ()
        context = spec.auth_policy.context if spec.auth_policy else {}
        return (with_context(self.server.authorization, context),) if self.server.authorization else None

    def _provider(self, spec: Route) -> str:
        policy = spec.jwt_verification_policy
        if policy is None:
            return self.default_provider
        return policy.require or ("" if policy.disabled else self.default_provider)

    def _jwt_authns(
        self, route: ParsedRoute | None, name: str, findings: Findings
    ) -> tuple[JwtAuthn, ...] | None:
        if not name:
            return ()
        providers = dict(self.providers)
        if route and name not in providers:
            message = (
                f"has no provider {name!r:.80}, which {route.origin.ref} requires; that route answers 500"
            )
            findings.fail(self.origin.at("jwtProviders"), f"{_JWT}JWTProviderNotDefined", message)
        check = providers.get(name)
        return (check,) if check else None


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


def global_layer(resolvers: Resolvers) -> PolicyLayer | None:
    """`globalExtAuth`, for the rules that no root covers."""
    server, origin = resolvers.settings.global_authorization, Origin(resolvers.settings.default_gateway)
    if server is None or (server.auth_policy and server.auth_policy.disabled):
        return None
    try:
        return PolicyLayer(origin, Policies([_rerouting(origin, server, resolvers)]), is_default=True)
    except PolicyError:
        return PolicyLayer(origin, broken=True, is_default=True)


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
        limits = local_limits(here.at("local"), policy.local, findings, _BAD_HOST_LIMIT)
        found = replace(found, local_limits=limits)
        wanted = descriptors(here.at("global"), policy.global_, _BAD_HOST_LIMIT)
    gateway = resolvers.settings.default_gateway
    if wanted is None and (service := resolvers.extensions.rate_limit_service(gateway)):
        wanted = descriptors(here.at("global"), service.default_policy, _BAD_HOST_LIMIT)
    return replace(found, descriptors=wanted)


def _with_providers(
    found: Protections, spec: VirtualHost, resolvers: Resolvers, findings: Findings
) -> Protections:
    checks: dict[str, JwtAuthn | None] = {}
    default = ""
    for position, provider in enumerate(spec.jwt_providers):
        here = found.origin.at("jwtProviders", position)
        if not (spec.tls and spec.tls.secret_name):
            raise PolicyError(here, f"{_JWT}JWTVerificationNotPermitted", "needs a host that terminates TLS")
        if provider.name in checks:
            message = "is that of an earlier provider"
            raise PolicyError(here.at("name"), f"{_JWT}DuplicateProviderName", message)
        if provider.default and default:
            message = "only one provider can be the default"
            raise PolicyError(here.at("default"), f"{_JWT}MultipleDefaultProvidersSpecified", message)
        if provider.default:
            default = provider.name
        checks[provider.name] = None
        with findings.catching():
            checks[provider.name] = jwt_authn(here, provider, resolvers)
    return replace(found, providers=tuple(checks.items()), default_provider=default)


def _server(
    origin: Origin, spec: VirtualHost, resolvers: Resolvers, findings: Findings
) -> HostAuthorization | None:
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
    return HostAuthorization(authorization, by_default=not (policy and policy.disabled))


def _rerouting(origin: Origin, spec: AuthorizationServer, resolvers: Resolvers) -> Authorization:
    return replace(authorization_server(origin, spec, resolvers), reroutes=True)
