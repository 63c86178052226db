"""Host-wide policies, laid over the rules that other objects have on the host."""

from msgspec.structs import replace

from isoline.compile.claims import Cover
from isoline.model.matching.matches import PathKind
from isoline.model.policies import NO_POLICIES, Policies
from isoline.model.rules import TO_HTTPS, Respond, Rule

_ACME_CHALLENGES = "/.well-known/acme-challenge"


def covered(rule: Rule, cover: Cover, tls: bool) -> Rule:
    """The rule's own protections stay, and a request must pass both."""
    if not tls and (rule.action == TO_HTTPS or solves_challenges(rule)):
        # A certificate authority has no credentials, and nor should anyone send them in the clear.
        return _with(rule, Policies(address_filters=cover.policies.address_filters))
    if cover.broken:
        return replace(rule, action=Respond(500))
    if cover.needs_tls and not tls:
        return covered(replace(rule, action=TO_HTTPS), cover, tls)
    authorizations = cover.authorizations + rule.authorizations
    return _with(replace(rule, cors=rule.cors or cover.cors, authorizations=authorizations), cover.policies)


def solves_challenges(rule: Rule) -> bool:
    match = rule.match
    path = f"{match.path}/" if match.path_kind is PathKind.SEGMENTS else match.path
    return match.path_kind is not PathKind.REGEX and path.startswith(f"{_ACME_CHALLENGES}/")


def _with(rule: Rule, wide: Policies) -> Rule:
    return rule if wide == NO_POLICIES else replace(rule, policies=wide.then(rule.policies))
