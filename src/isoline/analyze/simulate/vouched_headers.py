"""Which of the client's headers a rule removes because it vouches for them."""

from isoline.analyze.simulate.matching import passes
from isoline.analyze.simulate.requests import Headers
from isoline.model.policies.authorization import Authorization
from isoline.model.rules import Rule
from isoline.model.vouched_headers import PROXY_HEADERS, PROXY_PREFIXES, Vouched, hyphenated, vouched_by


def without_client_copies(headers: Headers, rule: Rule) -> Headers:
    """Servers are taken to send no header."""
    for vouched in *map(vouched_by, rule.policies.of(Authorization)), vouched_by(None, rule):
        last = {hyphenated(name): name for name, _ in headers}
        headers = tuple(each for each in headers if not _is_removed(each[0], vouched, last))
    return headers


def _is_removed(name: str, vouched: Vouched, last: dict[str, str]) -> bool:
    if name in PROXY_HEADERS or name.startswith(PROXY_PREFIXES):
        return False
    usual = hyphenated(name)
    is_copied = any(passes(pattern, [usual]) for pattern in vouched.copied)
    is_servers = is_copied or (vouched.undeclared and last[usual] != name)
    return (is_servers and name not in vouched.fixed) or (
        usual in vouched.modified and name not in vouched.spared
    )
