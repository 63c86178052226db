"""Rules for the callback and logout paths of a host's logins, which the host's own rules may not match.

The login answers these requests. The rules have no backend, so they cannot bypass a protection.
"""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.gateways import Host
from isoline.model.matching.matches import Match, PathKind
from isoline.model.policies.address_filter import AddressFilter
from isoline.model.policies.base import Policies
from isoline.model.policies.error_pages import ErrorPages
from isoline.model.policies.login import Login, logins_of
from isoline.model.rules import Respond, RouteKind, Rule


def login_rules(host: Host) -> Iterator[Rule]:
    users: dict[Ref, list[tuple[Login, Rule]]] = defaultdict(list)
    for rule in host.rules:
        for login in logins_of(rule.policies):
            users[login.owner].append((login, rule))
    for (login, first), *others in users.values():
        # A client that may reach any of the rules must be able to log in.
        kept = first.policies.only(AddressFilter, ErrorPages)
        shared = [each for each in kept if all(each in rule.policies for _, rule in others)]
        for path in login.callback_path, login.logout_path:
            yield Rule(
                first.origin,
                Match(PathKind.EXACT, path),
                Respond(404, kind=RouteKind.LOGIN),
                first.rank,
                first.name,
                response_headers=host.response_headers,
                policies=Policies((*shared, replace(login, claim_headers=(), forward=False))),
                applied=tuple(each for each in first.applied if each.origin.ref == login.owner),
            )
