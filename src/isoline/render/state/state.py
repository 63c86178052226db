"""What a host's rules need that lives outside their route table."""

from collections.abc import Iterable, Iterator

from isoline.model.policies import NO_POLICIES, LocalRateLimit, RemoteKeys
from isoline.model.rules import Rule
from isoline.render.listeners.internal_listeners import KEY_SETS, LIMITS
from isoline.render.state import buckets, key_sets

LISTENERS = {LIMITS: buckets.LISTENER, KEY_SETS: key_sets.LISTENER}


def state_of(rules: Iterable[Rule]) -> dict[str, LocalRateLimit | None]:
    """Internal listeners and buckets by name, the latter with their limits."""
    return dict(each for rule in rules if rule.policies is not NO_POLICIES for each in _state_of(rule))


def _state_of(rule: Rule) -> Iterator[tuple[str, LocalRateLimit | None]]:
    for limit in rule.policies.local_limits:
        yield LIMITS, None
        yield buckets.bucket_name(limit), limit
    if any(isinstance(each.keys, RemoteKeys) for each in rule.policies.jwt_authns):
        yield KEY_SETS, None
