"""What a host's rules need that lives outside their route table."""

from collections.abc import Iterable, Iterator

from isoline.model.counted_clients import local_limits
from isoline.model.policies.credentials import Credentials
from isoline.model.policies.error_pages import ErrorPages, StoredPage
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.policies.jwt_authn import JwtAuthn, RemoteKeys
from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.policies.login import Login
from isoline.model.rules import Rule
from isoline.render.listeners import relay
from isoline.render.listeners.internal_listeners import CREDENTIALS, KEY_SETS, LIMITS, LOGINS, PAGES, RELAY
from isoline.render.output import Part
from isoline.render.state import buckets, credentials, key_sets, logins, pages

LISTENERS = {
    LIMITS: buckets.LISTENER,
    KEY_SETS: key_sets.LISTENER,
    CREDENTIALS: credentials.LISTENER,
    PAGES: pages.LISTENER,
    LOGINS: logins.LISTENER,
    RELAY: relay.listener(),
}

State = LocalRateLimit | StoredPage | Login | tuple[Credentials, ...]
"""What one route table of an internal listener holds."""


def state_of(rules: Iterable[Rule]) -> dict[str, State | None]:
    """The names of those tables, each with its content, and of the internal listeners, each with None."""
    return dict(each for rule in rules if rule.policies for each in _state_of(rule))


def part_of(state: State) -> Part:
    if isinstance(state, LocalRateLimit):
        return buckets.bucket_part(state)
    if isinstance(state, StoredPage):
        return pages.page_part(state)
    if isinstance(state, Login):
        return logins.login_part(state)
    return credentials.credentials_part(state)


def _state_of(rule: Rule) -> Iterator[tuple[str, State | None]]:
    for limit in local_limits(rule):
        yield LIMITS, None
        yield buckets.bucket_name(limit), limit
    if checks := rule.policies.of(Credentials):
        yield CREDENTIALS, None
        yield credentials.table_name(checks), checks
    for login in rule.policies.of(Login):
        yield LOGINS, None
        yield logins.table_name(login), login
    if any(isinstance(each.keys, RemoteKeys) for each in rule.policies.of(JwtAuthn)):
        yield KEY_SETS, None
    if any(each.remote_only for each in rule.policies.of(ForwardAuth)):
        yield RELAY, None
    for page in (page for each in rule.policies.of(ErrorPages) for page in each.pages):
        if isinstance(page.source, StoredPage):
            yield PAGES, None
            yield pages.table_name(page.source), page.source
