"""A second round of access controls, for a request that an authorization server sends to another rule.

Every access control that comes before authorization runs again, with the settings of the rule that matches
after the server's changes.
"""

import dataclasses

from isoline.model.policies.base import Role, policy_kinds
from isoline.model.policies.kinds import KINDS
from isoline.render.filters.base import filters_of

SECOND_ROUND = tuple(
    each.after_rerouting or dataclasses.replace(each, name=f"{each.name}.again")
    for kind in KINDS[: KINDS.index("authorization")]
    if policy_kinds()[kind].role is Role.ACCESS_CONTROL
    for each in filters_of(kind)
)
