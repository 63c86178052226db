"""OpenID Connect login. Envoy discovers the provider's endpoints, so nothing here asks the provider."""

from collections.abc import Iterator

from isoline.api.isoline.login import OIDCPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.compile.policies.credentials import own_secret
from isoline.compile.policies.jwt_authn import claim_headers
from isoline.compile.policies.servers import check_private_authority, permitted_server, server_at
from isoline.compile.resolve.certificate_delegations import INVALID as BAD_SECRET
from isoline.compile.resolve.certificate_delegations import verified
from isoline.identity import Ref
from isoline.model.policies.login import ClientSecret, Login
from isoline.model.record import Origin
from isoline.model.upstreams import Upstream

_ENTRY = "client-secret"
_SHORTEST_SECRET, _LONGEST_SECRET = 16, 1024
"""The cookies' key comes from the secret, so whoever guesses it can forge sessions."""


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Login]:
    if not (policy := spec.oidc_policy):
        return
    origin = origin.at("oidcPolicy")
    yield Login(
        origin.ref,
        policy.issuer,
        policy.client_id,
        _client_secret(origin.at("secretName"), policy.secret_name, context),
        tuple(dict(_servers(origin, policy, context)).items()),
        tuple(dict.fromkeys(("openid", *policy.scopes))),
        claim_headers(origin.at("claimHeaders"), policy.claim_headers),
        policy.forward_access_token,
    )


def _client_secret(origin: Origin, name: str, context: Context) -> ClientSecret:
    secret = own_secret(origin, name, context)
    if _ENTRY not in secret.data:
        raise PolicyError(origin, BAD_SECRET, f"{secret.ref} has no {_ENTRY}")
    if not _SHORTEST_SECRET <= len(text := secret.data[_ENTRY].strip()) <= _LONGEST_SECRET:
        message = f"the {_ENTRY} of {secret.ref} must have {_SHORTEST_SECRET} to {_LONGEST_SECRET} characters"
        raise PolicyError(origin, BAD_SECRET, message)
    return ClientSecret(text)


def _servers(origin: Origin, policy: OIDCPolicy, context: Context) -> Iterator[tuple[str, Upstream]]:
    for field, url in policy.urls():
        here = origin.at(*field)
        try:
            upstream = server_at(here, url, context.resolvers)
        except PolicyError as error:
            raise PolicyError.of(error.finding, INVALID) from None
        if not upstream.tls and (policy.validation or policy.issuer.startswith("https:")):
            cause = "validation is set" if policy.validation else "the issuer does"
            raise PolicyError(here, INVALID, f"must start with https://, since {cause}")
        port = upstream.port
        upstream = permitted_server(here, url, upstream, bool(policy.validation), context)
        if policy.validation:
            secrets = context.resolvers.secrets
            upstream = verified(upstream, origin.at("validation"), policy.validation, secrets, INVALID)
        scheme, _, host = url.lower().split("/")[:3]
        has_port = ":" in host.rpartition("]")[2]
        yield f"{scheme}//{host.rpartition(':')[0] if has_port else host}:{port}", upstream


def _for_gateway(origin: Origin, spec: RoutePolicySpec, context: Context, gateway: Ref) -> tuple[()]:
    policy = spec.oidc_policy
    for field, url in policy.urls() if policy and policy.validation else ():
        check_private_authority(origin.at("oidcPolicy", *field), url, context, gateway)
    return ()


COMPILER = PolicyCompiler(_compile, convert=None, for_gateway=_for_gateway)
