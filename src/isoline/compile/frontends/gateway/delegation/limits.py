"""How many rules a child may become, since each match is repeated for its parents' matches and hosts."""

import itertools
import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from isoline.compile.claims import SHARED_RANK
from isoline.compile.fail_closed import closed
from isoline.compile.frontends.gateway.delegation.inheritance import DelegatingRule
from isoline.compile.frontends.gateway.delegation.narrowing import Mismatch, narrowed
from isoline.compile.frontends.gateway.routes.attachment import Binding
from isoline.compile.regexes import literal_start
from isoline.model.matching.hostnames import intersection
from isoline.model.matching.matches import Match, PathKind
from isoline.model.rules import WHOLE, Rule

MOST_DELEGATED = 4096
TOO_MANY = (
    f"would have over {MOST_DELEGATED} matches, counting each for every match and hostname of its parents"
)


def delegated_size(
    rules: Sequence[Rule],
    parent_rules: Sequence[DelegatingRule],
    bindings: Sequence[Binding],
    declared: Sequence[str],
) -> int:
    """How many rules the child becomes. Counting stops soon after the limit."""
    served = {hostname for each in bindings for hostname, _ in each.hosts}
    hosts = sum(len({intersection(name, each) for name in declared or (each,)} - {None}) for each in served)
    parents = [parent.match for parent_rule in parent_rules for parent, _ in parent_rule.matches]
    matches = [rule.match for rule in rules]
    fitting = (1 for pair in itertools.product(parents, matches) if narrowed(*pair) is not Mismatch.OUTSIDE)
    return hosts * sum(itertools.islice(fitting, MOST_DELEGATED // max(hosts, 1) + 1))


def one_closed_rule(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    """Replaces a child that is too large: a closed rule on the common prefix of its protected rules."""
    protected = [rule for rule in rules if rule.is_protected]
    if not protected:
        return ()
    first = protected[0]
    prefix = posixpath.commonpath([_folder(rule.match) for rule in protected]).rstrip("/")
    # It goes before any other child's rule for this very prefix.
    kind_and_length = (-len(prefix), 0) if first.match.grpc_only else (2, -len(prefix))
    rank = (first.rank[0], *kind_and_length, -1, 0, 0, *first.rank[SHARED_RANK:])
    match = Match(path=prefix, grpc_only=first.match.grpc_only)
    return (closed(replace(first, match=match, rank=rank, up_to=WHOLE)),)


def _folder(match: Match) -> str:
    path = literal_start(match.path).rpartition("/")[0] if match.path_kind is PathKind.REGEX else match.path
    return "/" + path.lstrip("/")
