"""The differences that a conversion may make, as long as it reports them. Any other undoes it."""

from collections.abc import Container, Hashable, Sequence

from isoline.analyze.diff.differences import Difference
from isoline.analyze.diff.outcomes import ANSWER, OTHER_NAME, REFUSAL, Branch, Change
from isoline.analyze.simulate.requests import without_port
from isoline.model.policies.authorization import Authorization
from isoline.model.record import Origin

_MAY_DIFFER = ("timeouts", "retries", "mirror", OTHER_NAME, REFUSAL)


def harmful_change(difference: Difference, narrowed: Container[Origin]) -> Change | None:
    """The first change that could break or expose a host. The `narrowed` rules may newly answer 404."""
    if (origin := difference.old.origin) and origin.ref.kind.endswith("Route"):
        return difference.changes[0]  # That route's owner asked for no conversion.
    if any(each.aspect == ANSWER for each in difference.changes) and _is_refusal(difference, narrowed):
        return None
    return next((each for each in difference.changes if not _is_tolerable(each, difference)), None)


def changes_only_a_redirects_port(difference: Difference) -> bool:
    """HTTPProxy's redirects keep the port and the case of the Host header, and Gateway API's do not."""
    return all(each.aspect == ANSWER and _is_tolerable(each, difference) for each in difference.changes)


def _is_refusal(difference: Difference, narrowed: Container[Origin]) -> bool:
    """Whether Envoy now answers by itself, where no rule matched before or where a rule must refuse."""
    branch = _sole_answer(difference.outcomes[1])
    status = branch.status if branch else None
    if difference.old.origin is None:
        return difference.new.origin is None or (status is not None and not 200 <= status < 300)
    return status == 400 or (status == 404 and difference.old.origin in narrowed)


def _is_tolerable(change: Change, difference: Difference) -> bool:
    old, new = ([each for each in side if each.share] for side in difference.outcomes)
    if change.aspect == ANSWER:
        return (redirect := _redirect(old)) is not None and redirect == _redirect(new)
    if change.aspect == Authorization.label:
        return _only_stops_rerouting(_authorizations(old), _authorizations(new))
    if change.aspect == "backend connection":
        return _protocols(old) == _protocols(new)
    return change.aspect in _MAY_DIFFER


def _sole_answer(outcome: Sequence[Branch]) -> Branch | None:
    by_answer = {each.answer.value: each for each in outcome if each.share}
    return by_answer.popitem()[1] if len(by_answer) == 1 else None


def _redirect(outcome: Sequence[Branch]) -> Hashable:
    """The status and the location, without its port."""
    if not (branch := _sole_answer(outcome)) or not branch.location:
        return None
    scheme, _, rest = branch.location.partition("://")
    authority, _, path = rest.partition("/")
    return branch.status, scheme, without_port(authority).lower(), path


def _protocols(outcome: Sequence[Branch]) -> set[Hashable]:
    return {
        (each.answer.value, each.upstream.protocol, bool(each.upstream.tls))
        for each in outcome
        if each.upstream
    }


def _authorizations(outcome: Sequence[Branch]) -> list[Authorization]:
    """Empty unless all requests get the same checks."""
    found = {
        tuple(one.value for one in each.features if isinstance(one.value, Authorization)) for each in outcome
    }
    return list(found.pop()) if len(found) == 1 else []


def _only_stops_rerouting(old: list[Authorization], new: list[Authorization]) -> bool:
    """In Gateway API, an authorization server's header changes never select another rule."""
    before, after = (
        [(each.upstream.label, each.grpc, each.fail_open) for each in side] for side in (old, new)
    )
    return before == after and any(each.reroutes for each in old) and not any(each.reroutes for each in new)
