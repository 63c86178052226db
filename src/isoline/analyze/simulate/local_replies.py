"""Whether a policy is sure to answer a request itself."""

from typing import NamedTuple

from isoline.analyze.simulate.matching import passes, values_of
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import past_jwt_authns
from isoline.analyze.simulate.targets import ready_endpoints
from isoline.identity import Ref
from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.base import LocalReply, Policy
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.rules import Forward, Rule
from isoline.model.tables import Model
from isoline.model.upstreams import Upstream


class Circumstances(NamedTuple):
    """Implements `SimulatedRequest`."""

    model: Model
    gateway: Ref
    request: Request
    """As rules see it."""
    rule_forwards: bool = False

    def values(self, name: str) -> list[str]:
        return values_of(name, self.request)

    def matches(self, test: ValueMatch) -> bool:
        return passes(test, self.values(test.name))

    def client_address(self, peer: bool) -> str:
        return self.request.client if peer else self.values("x-envoy-external-address")[0]

    def is_down(self, upstream: Upstream) -> bool:
        return not ready_endpoints(self.model, self.gateway, upstream)


def local_reply(policy: Policy, rule: Rule, now: Circumstances) -> LocalReply | None:
    request = past_jwt_authns(now.request, rule) if policy.position > JwtAuthn.position else now.request
    return policy.local_reply(now._replace(request=request, rule_forwards=isinstance(rule.action, Forward)))
