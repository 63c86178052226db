"""What a host's rules need that lives outside their route table."""

from collections.abc import Iterable, Iterator

from isoline.model.policies.jwt_authn import JwtAuthn, RemoteKeys
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.rules import Rule
from isoline.render.listeners.internal_listeners import KEY_SETS, LIMITS
from isoline.render.state import buckets, key_sets

LISTENERS = {LIMITS: buckets.LISTENER, KEY_SETS: key_sets.LISTENER}


def state_of(rules: Iterable[Rule]) -> dict[str, LocalRateLimit | None]:
    """The names of the buckets, each with its limit, and of the internal listeners, each with None."""
    return dict(each for rule in rules if rule.policies for each in _state_of(rule))


def _state_of(rule: Rule) -> Iterator[tuple[str, LocalRateLimit | None]]:
    for limit in rule.policies.of(LocalRateLimit):
        yield LIMITS, None
        yield buckets.bucket_name(limit), limit
    if any(isinstance(each.keys, RemoteKeys) for each in rule.policies.of(JwtAuthn)):
        yield KEY_SETS, None
