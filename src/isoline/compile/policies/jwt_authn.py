"""Verification of JSON Web Tokens."""

import ipaddress
import re
from collections.abc import Iterator, Sequence
from urllib.parse import urlsplit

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
from isoline.compile.policies.timeouts import timeout
from isoline.compile.resolve.certificate_delegations import verified
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.policies.jwt_authn import JwtAuthn, LocalKeys, RemoteKeys
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.token_claims import ClaimPath, claim_path
from isoline.model.upstreams import Endpoint, Protocol, Upstream, UpstreamTLS
from isoline.model.vouched_headers import hyphenated

_JWT = "JWTVerificationError/"
_URL = re.compile(
    r"\w+://(?:[-\w]{1,63}(?:\.[-\w]{1,63}){0,20}\.?|\[[0-9a-fA-F:.]+\])(?::[0-9]+)?(?:/[!-\"$-~]*)?",
    re.ASCII,
)
_PORTS = {"http": 80, "https": 443}
_IP_VERSIONS = {"v4": 4, "v6": 6}
_LONGEST_WAIT = 86_400 * 100


def jwt_authn(origin: Origin, provider: JWTProvider, resolvers: Resolvers) -> JwtAuthn:
    remote, local = provider.remote_jwks, provider.local_jwks
    keys: RemoteKeys | LocalKeys
    if remote and local:
        raise PolicyError(origin, f"{_JWT}JWKSSourceConflict", "cannot have both remoteJWKS and localJWKS")
    if remote:
        keys = _remote_keys(origin.at("remoteJWKS"), remote, resolvers)
    elif local:
        keys = _local_keys(origin.at("localJWKS"), local, resolvers)
    else:
        raise PolicyError(origin, f"{_JWT}JWKSSourceMissing", "must have remoteJWKS or localJWKS")
    return JwtAuthn(
        keys, provider.issuer, provider.audiences, provider.forward_jwt, namespace=origin.ref.namespace
    )


def _local_keys(origin: Origin, spec: LocalJWKS, resolvers: Resolvers) -> LocalKeys:
    here, ref = origin.at("secretName"), Ref(Secret.kind, origin.ref.namespace, spec.secret_name)
    keys = resolvers.secrets.key_set(here, ref, spec.key)
    if isinstance(keys, Finding):
        raise PolicyError.of(keys, f"{_JWT}LocalJWKSInvalid")
    if (key_set := usable_keys(keys)) is None:
        raise PolicyError(here, f"{_JWT}LocalJWKSInvalid", f"{ref} has no key that can verify a token")
    return LocalKeys(key_set)


def server_at(origin: Origin, uri: str, resolvers: Resolvers) -> Upstream:
    """The server that a URL names, if Envoy may call it."""
    address, secure = _key_server(origin, uri)
    if error := resolvers.services.destination_error(address.address):
        raise PolicyError(origin, f"{_JWT}RemoteJWKSURIInvalid", error)
    name = address.address.rstrip(".") if address.needs_dns else ""
    tls = UpstreamTLS(name, None, (name or address.address,)) if secure else None
    return Upstream(origin.ref, address.port, Protocol.HTTP1, tls, address=address)


def _remote_keys(origin: Origin, spec: RemoteJWKS, resolvers: Resolvers) -> RemoteKeys:
    upstream = server_at(origin.at("uri"), spec.uri, resolvers)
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


def _key_server(origin: Origin, uri: str) -> tuple[Endpoint, bool]:
    """The server's address, and whether it speaks TLS."""
    scheme = uri.partition("://")[0]
    if scheme not in _PORTS:
        raise PolicyError(origin, f"{_JWT}RemoteJWKSSchemeInvalid", "must start with http:// or https://")
    try:
        url = urlsplit(uri if _URL.fullmatch(uri) else "")
        host = url.hostname or ""
        if ":" in host or not host:
            address = ipaddress.IPv6Address(host)
            host = str(address.ipv4_mapped or address)
    except ValueError:
        message = "must be a URL with a host, and without a user or a fragment"
        raise PolicyError(origin, f"{_JWT}RemoteJWKSURIInvalid", message) from None
    try:
        port = url.port
    except ValueError:
        port = 0
    if port == 0:
        raise PolicyError(origin, f"{_JWT}RemoteJWKSPortInvalid", "must have a port between 1 and 65535")
    return Endpoint(host, port or _PORTS[scheme]), scheme == "https"


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[JwtAuthn]:
    providers, policy = spec.jwt_providers, spec.jwt_verification_policy
    here, required = origin.at("jwtVerificationPolicy"), policy.require if policy else ""
    if policy and policy.disabled:
        if required:
            raise PolicyError(here, INVALID, "cannot have both require and disabled")
        return
    chosen = [
        position
        for position, each in enumerate(providers)
        if (each.name == required if required else each.default or len(providers) == 1)
    ]
    if len(chosen) == 1:
        here, provider = origin.at("jwtProviders", chosen[0]), providers[chosen[0]]
        headers = claim_headers(here.at("claimHeaders"), provider.claim_headers)
        yield replace(jwt_authn(here, provider, context.resolvers), claim_headers=headers)
    elif required:
        raise PolicyError(here.at("require"), INVALID, "must name exactly one of jwtProviders")
    elif providers:
        message = "must have exactly one default, unless jwtVerificationPolicy requires one"
        raise PolicyError(origin.at("jwtProviders"), INVALID, message)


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
        jwt_providers=tuple(access.JWTProvider(**asdict(replace(each, default=False))) for each in required)
    )


COMPILER = PolicyCompiler(_compile, _convert)
