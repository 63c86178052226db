"""The protections that a root HTTPProxy sets for its virtual host, and how a route overrides them."""

from isoline.api.contour.httpproxy import Route
from isoline.compile.claims import HostPolicy
from isoline.compile.findings import Findings
from isoline.compile.frontends.httpproxy.routes import Draft
from isoline.compile.policies.authorization import with_context
from isoline.compile.policies.global_rate_limit import global_limit
from isoline.compile.policies.local_rate_limit import BAD_ROUTE_LIMIT
from isoline.compile.resolve.resolvers import Resolvers
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.authorization import Authorization
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.global_rate_limit import Descriptors
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.record import Origin, Record

BAD_HOST_LIMIT = "VirtualHostError/RateLimitPolicyNotValid"
JWT = "JWTVerificationError/"
_PLAIN_ROUTE = Route()


class Server(Record, frozen=True):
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
    server: Server | None = None
    broken: bool = False
    """The virtual host has an error, so all its routes fail closed."""

    def host_policy(self, resolvers: Resolvers, findings: Findings) -> HostPolicy:
        policies = self.of(None, resolvers, findings)
        return HostPolicy(self.origin, policies or Policies(self.addresses), broken=policies is None)

    def addresses_of(self, route: Draft | None) -> tuple[AddressFilter, ...]:
        return (route.policies.of(AddressFilter) if route else ()) or self.addresses

    def guards(self, spec: Route) -> bool:
        """Whether the route is meant to be protected, even if that cannot be built."""
        lists = self.addresses or spec.ip_allow_policy or spec.ip_deny_policy
        return bool(self.broken or lists) or self.wants_credentials(spec)

    def wants_credentials(self, spec: Route) -> bool:
        return self._is_authorized(spec) or bool(self._provider(spec))

    def of(self, route: Draft | None, resolvers: Resolvers, findings: Findings) -> Policies | None:
        """All policies of a route, or without a route the host's defaults. None means: fail closed."""
        if self.broken:
            return None
        spec = route.spec if route else _PLAIN_ROUTE
        authorizations = self._authorizations(spec)
        tokens = self._jwt_authns(route, self._provider(spec), findings)
        if authorizations is None or tokens is None:
            return None
        origin, wanted, reason = self.origin, self.descriptors, BAD_HOST_LIMIT
        if route and route.descriptors is not None:
            origin, wanted, reason = route.origin, route.descriptors, BAD_ROUTE_LIMIT
        with findings.catching():
            here = origin.at("rateLimitPolicy", "global")
            limit = global_limit(
                here, wanted, resolvers.settings.default_gateway, resolvers, findings, reason
            )
            own = route.policies if route else NO_POLICIES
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

    def _jwt_authns(self, route: Draft | None, name: str, findings: Findings) -> tuple[JwtAuthn, ...] | None:
        if not name:
            return ()
        providers = dict(self.providers)
        if route and name not in providers:
            message = (
                f"has no provider {name!r:.80}, which {route.origin.ref} requires; that route answers 500"
            )
            findings.fail(self.origin.at("jwtProviders"), f"{JWT}JWTProviderNotDefined", message)
        check = providers.get(name)
        return (check,) if check else None
