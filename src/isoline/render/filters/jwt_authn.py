"""JSON Web Tokens."""

from envoy.extensions.filters.http.jwt_authn.v3.config_pb2 import JwtAuthentication

from isoline.model.policies import JwtAuthn, LocalKeys
from isoline.model.rules import Rule
from isoline.render.filters.composite import slot
from isoline.render.protos import Fields, extension
from isoline.render.state.key_sets import remote_jwks


def verification(rule: Rule) -> Fields | None:
    if not (checks := rule.policies.jwt_authns):
        return None
    # A check that removes the token would hide it from those after it, so only the last may.
    forwards = [*[True] * (len(checks) - 1), all(check.forward for check in checks)]
    providers = {str(position): _provider(check, forwards[position]) for position, check in enumerate(checks)}
    each = [{"provider_name": name} for name in providers]
    requirement = {"requires_all": {"requirements": each}} if len(each) > 1 else each[0]
    rules = [{"match": {"prefix": ""}, "requires": requirement}]
    return extension("envoy.filters.http.jwt_authn", JwtAuthentication(providers=providers, rules=rules))


def _provider(check: JwtAuthn, forward: bool) -> Fields:
    provider = {"issuer": check.issuer, "audiences": check.audiences, "forward": forward}
    if isinstance(keys := check.keys, LocalKeys):
        return {**provider, "local_jwks": {"inline_bytes": keys.key_set}}
    return {**provider, "remote_jwks": remote_jwks(keys)}


FILTER = slot("tokens", verification)
