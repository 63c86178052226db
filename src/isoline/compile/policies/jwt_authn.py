"""Verification of JSON Web Tokens."""

from collections.abc import Iterator, Sequence

from msgspec.structs import asdict, replace

from isoline.api.contour.security import JWTProvider, LocalJWKS, RemoteJWKS
from isoline.api.isoline import access
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import Secret
from isoline.api.schema.declarations import repeats
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID, Context, ConvertedRoute, PolicyCompiler
from isoline.compile.policies.credentials import own_header
from isoline.compile.policies.key_sets import usable_keys
from isoline.compile.policies.servers import check_private_authority, permitted_server, server_at
from isoline.compile.policies.timeouts import timeout
from isoline.compile.resolve.certificate_delegations import verified
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.policies.jwt_authn import JwtAuthn, LocalKeys, RemoteKeys
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.token_claims import ClaimPath, claim_path
from isoline.model.vouched_headers import hyphenated

_JWT = "JWTVerificationError/"
_IP_VERSIONS = {"v4": 4, "v6": 6}
_LONGEST_WAIT = 86_400 * 100


def jwt_authn(
    origin: Origin, provider: JWTProvider, resolvers: Resolvers, policy: Context | None = None
) -> JwtAuthn:
    """A RoutePolicy gives its context. An HTTPProxy may name any server, as its API defines."""
    remote, local = provider.remote_jwks, provider.local_jwks
    keys: RemoteKeys | LocalKeys
    if remote and local:
        raise PolicyError(origin, f"{_JWT}JWKSSourceConflict", "cannot have both remoteJWKS and localJWKS")
    if remote:
        keys = _remote_keys(origin.at("remoteJWKS"), remote, resolvers, policy)
    elif local:
        keys = _local_keys(origin.at("localJWKS"), local, resolvers)
    else:
        raise PolicyError(origin, f"{_JWT}JWKSSourceMissing", "must have remoteJWKS or localJWKS")
    return JwtAuthn(
        keys, provider.issuer, provider.audiences or (), provider.forward_jwt, namespace=origin.ref.namespace
    )


def _local_keys(origin: Origin, spec: LocalJWKS, resolvers: Resolvers) -> LocalKeys:
    here, ref = origin.at("secretName"), Ref(Secret.kind, origin.ref.namespace, spec.secret_name)
    keys = resolvers.secrets.key_set(here, ref, spec.key)
    if isinstance(keys, Finding):
        raise PolicyError.of(keys, f"{_JWT}LocalJWKSInvalid")
    if (key_set := usable_keys(keys)) is None:
        raise PolicyError(here, f"{_JWT}LocalJWKSInvalid", f"{ref} has no key that can verify a token")
    return LocalKeys(key_set)


def _remote_keys(
    origin: Origin, spec: RemoteJWKS, resolvers: Resolvers, policy: Context | None
) -> RemoteKeys:
    upstream = server_at(origin.at("uri"), spec.uri, resolvers)
    if policy:
        upstream = permitted_server(origin.at("uri"), spec.uri, upstream, bool(spec.validation), policy)
    if spec.validation:
        here, invalid = origin.at("validation"), f"{_JWT}RemoteJWKSUpstreamValidationInvalid"
        if not upstream.tls:
            raise PolicyError(here, invalid, "needs an https URI")
        not_delegated = f"{_JWT}RemoteJWKSCACertificateNotDelegated"
        upstream = verified(upstream, here, spec.validation, resolvers.secrets, invalid, not_delegated)
    wait = timeout(origin.at("timeout"), spec.timeout, f"{_JWT}RemoteJWKSTimeoutInvalid") or 1
    reason = f"{_JWT}RemoteJWKSCacheDurationInvalid"
    lifetime = timeout(origin.at("cacheDuration"), spec.cache_duration, reason)
    upstream = upstream.tuned(ip_version=_IP_VERSIONS.get(spec.dns_lookup_family))
    return RemoteKeys(spec.uri, upstream, min(wait, _LONGEST_WAIT), lifetime and min(lifetime, _LONGEST_WAIT))


def _required(origin: Origin, spec: RoutePolicySpec) -> tuple[Origin, access.JWTProvider] | None:
    providers, policy = spec.jwt_providers, spec.jwt_verification_policy
    here, required = origin.at("jwtVerificationPolicy"), policy.require if policy else ""
    if policy and policy.disabled:
        if required:
            raise PolicyError(here, INVALID, "cannot have both require and disabled")
        return None
    chosen = [
        position
        for position, each in enumerate(providers)
        if (each.name == required if required else each.default or len(providers) == 1)
    ]
    if len(chosen) == 1:
        return origin.at("jwtProviders", chosen[0]), providers[chosen[0]]
    if required:
        raise PolicyError(here.at("require"), INVALID, "must name exactly one of jwtProviders")
    if providers:
        message = "must have exactly one default, unless jwtVerificationPolicy requires one"
        raise PolicyError(origin.at("jwtProviders"), INVALID, message)
    return None


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[JwtAuthn]:
    if required := _required(origin, spec):
        here, provider = required
        headers = claim_headers(here.at("claimHeaders"), provider.claim_headers)
        yield replace(jwt_authn(here, provider, context.resolvers, context), claim_headers=headers)


def _for_gateway(origin: Origin, spec: RoutePolicySpec, context: Context, gateway: Ref) -> tuple[()]:
    if (required := _required(origin, spec)) and (keys := required[1].remote_jwks) and keys.validation:
        check_private_authority(required[0].at("remoteJWKS", "uri"), keys.uri, context, gateway)
    return ()


def claim_headers(origin: Origin, written: Sequence[access.ClaimHeader]) -> tuple[tuple[str, ClaimPath], ...]:
    for position, _ in repeats(hyphenated(each.header) for each in written):
        raise PolicyError(origin.at(position, "header"), INVALID, "names an earlier entry's header again")
    names = (own_header(origin.at(position, "header"), each.header) for position, each in enumerate(written))
    return tuple(sorted(zip(names, (claim_path(each.claim) for each in written), strict=True)))


def _convert(_: tuple[JwtAuthn, ...], source: ConvertedRoute) -> RoutePolicySpec:
    name = source.route.jwt_verification_policy and source.route.jwt_verification_policy.require
    providers = source.host.jwt_providers if source.host else ()
    required = (each for each in providers if (each.name == name if name else each.default))
    return RoutePolicySpec(
        jwt_providers=tuple(
            access.JWTProvider(**asdict(replace(each, default=False, audiences=each.audiences or None)))
            for each in required
        )
    )


COMPILER = PolicyCompiler(_compile, _convert, _for_gateway)
