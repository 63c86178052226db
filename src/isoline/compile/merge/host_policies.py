"""Host-wide policies, laid over the rules that other objects have on the host."""

from msgspec.structs import replace

from isoline.compile.claims import HostPolicy
from isoline.model.matching.matches import PathKind
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.base import Policies
from isoline.model.rules import TO_HTTPS, Respond, Rule

_ACME_CHALLENGES = "/.well-known/acme-challenge"


def with_host_policy(rule: Rule, host_policy: HostPolicy, tls: bool) -> Rule:
    """The rule's own protections stay, and a request must pass both."""
    if not tls and (rule.action == TO_HTTPS or solves_challenges(rule)):
        # A certificate authority has no credentials, and nor should anyone send them in the clear.
        return _with(rule, host_policy.policies.only(AddressFilter))
    if host_policy.broken:
        return replace(rule, action=Respond(500))
    if host_policy.needs_tls and not tls:
        return with_host_policy(replace(rule, action=TO_HTTPS), host_policy, tls)
    return _with(rule, host_policy.policies)


def solves_challenges(rule: Rule) -> bool:
    match = rule.match
    path = f"{match.path}/" if match.path_kind is PathKind.SEGMENTS else match.path
    return match.path_kind is not PathKind.REGEX and path.startswith(f"{_ACME_CHALLENGES}/")


def _with(rule: Rule, wide: Policies) -> Rule:
    return replace(rule, policies=wide.then(rule.policies)) if wide else rule
