"""Which differences a conversion may make, as long as it names them. Any other undoes it."""

import re
from collections.abc import Container

from isoline.analyze.diff.differences import Difference
from isoline.analyze.diff.outcomes import ANSWER, OTHER_NAME, REFUSAL, Change
from isoline.model.record import Origin

_MAY_DIFFER = ("timeouts", "retries", "mirror", OTHER_NAME, REFUSAL)
_STATUS = re.compile(r"[0-9]{3}(?= |$)")
_REDIRECT = re.compile(r"([0-9]{3} to \w+://[^/:]+)(?::[0-9]+)?(/.*)")


def harm(difference: Difference, narrowed: Container[Origin]) -> Change | None:
    """The first change that could break or open a site. `narrowed` rules may newly answer 404."""
    if (origin := difference.old.origin) and origin.ref.kind.endswith("Route"):
        return difference.changes[0]  # That route's owner asked for no conversion.
    for change in difference.changes:
        if change.aspect == ANSWER and _is_refusal(difference, change, narrowed):
            return None
    return next((each for each in difference.changes if not _is_tolerable(each)), None)


def changes_only_the_port(change: Change) -> bool:
    """Of a redirect: HTTPProxy's keep the one in Host, and that name's case."""
    before, after = _REDIRECT.fullmatch(change.old or ""), _REDIRECT.fullmatch(change.new or "")
    return bool(before and after and (before[1].lower(), before[2]) == (after[1].lower(), after[2]))


def _is_refusal(difference: Difference, change: Change, narrowed: Container[Origin]) -> bool:
    """Whether the proxy answers by itself where it did so without a rule, or where a rule has to."""
    found = _STATUS.match(change.new or "")
    status = found[0] if found else None
    if difference.old.origin is None:
        return difference.new.origin is None or (status is not None and not status.startswith("2"))
    return status == "400" or (status == "404" and difference.old.origin in narrowed)


def _is_tolerable(change: Change) -> bool:
    old, new = change.old or "", change.new or ""
    if change.aspect == ANSWER:
        return changes_only_the_port(change)
    if change.aspect == "authorization":
        return old == f"{new}, and its changes may select another rule"
    if change.aspect == "backend connection":
        return _connections(old) == _connections(new)
    return change.aspect in _MAY_DIFFER


def _connections(text: str) -> list[str]:
    return re.findall(r"(?:HTTP/[0-9.]+|TCP)(?: over TLS)?", text)
