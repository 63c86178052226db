"""A second round of protections, for a request that an authorization server sends to another rule.

Before the first round, the rule that matched marks the request with a digest of its token check. After
it, whichever rule matches then checks the address, and the token unless the mark is that of its own check.
"""

import hashlib

from isoline.model.rules import Rule
from isoline.render.filters import address_filter, jwt_authn
from isoline.render.filters.base import HttpFilter
from isoline.render.filters.composite import slot
from isoline.render.protos import Fields


def mark(rule: Rule) -> str:
    return _digest(check) if (check := jwt_authn.verification(rule)) else "none"


def _digest(check: Fields) -> str:
    return hashlib.sha256(check["typed_config"]["value"]).hexdigest()[:32]


SECOND_ROUND = (
    HttpFilter("addresses.again", address_filter.FILTER.idle, address_filter.FILTER.for_rule),
    slot("tokens.again", jwt_authn.verification, unless_marked=_digest),
)
