"""JSON Web Tokens."""

import dataclasses
import hashlib

from envoy.extensions.filters.http.jwt_authn.v3.config_pb2 import JwtAuthentication

from isoline.model.policies.jwt_authn import JwtAuthn, LocalKeys
from isoline.model.rules import Rule
from isoline.render.filters import claim_headers
from isoline.render.filters.composite import slot
from isoline.render.protos import Fields, extension
from isoline.render.state.key_sets import remote_jwks


def _verification(rule: Rule) -> Fields | None:
    if not (checks := rule.policies.of(JwtAuthn)):
        return None
    # A check that removes the token would hide it from those after it, so only the last may.
    forwards = [*[True] * (len(checks) - 1), all(check.forward for check in checks)]
    providers = {str(position): _provider(check, forwards[position]) for position, check in enumerate(checks)}
    providers = {name: each | {"payload_in_metadata": name} for name, each in providers.items()}
    each = [{"provider_name": name} for name in providers]
    requirement = {"requires_all": {"requirements": each}} if len(each) > 1 else each[0]
    rules = [{"match": {"prefix": ""}, "requires": requirement}]
    return extension("envoy.filters.http.jwt_authn", JwtAuthentication(providers=providers, rules=rules))


def _provider(check: JwtAuthn, forward: bool) -> Fields:
    provider = {"issuer": check.issuer, "audiences": check.audiences, "forward": forward}
    if isinstance(keys := check.keys, LocalKeys):
        return {**provider, "local_jwks": {"inline_bytes": keys.key_set}}
    return {**provider, "remote_jwks": remote_jwks(keys)}


def mark(rule: Rule) -> str:
    """Records on a request which verification it has met, since that may have removed the token."""
    return _digest(check) if (check := _verification(rule)) else "none"


def _digest(check: Fields) -> str:
    return hashlib.sha256(check["typed_config"]["value"]).hexdigest()[:32]


_UNLESS_VERIFIED = slot("tokens.again", _verification, unless_marked=_digest)
FILTERS = (
    dataclasses.replace(slot("tokens", _verification), after_rerouting=_UNLESS_VERIFIED),
    claim_headers.FILTER,
)
