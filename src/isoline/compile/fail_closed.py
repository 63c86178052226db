"""What stands in the place of a rule that must be neither served nor left to a broader one."""

from msgspec.structs import replace

from isoline.model.rules import Rule, closed_answer


def closed(rule: Rule) -> Rule:
    refusal = closed_answer(rule.match.grpc_only)
    if rule.match.grpc_only:
        refusal = replace(refusal, services=tuple(rule.services()))
    return Rule(rule.origin, rule.match, refusal, rule.rank, rule.name, up_to=rule.up_to, within=rule.within)
