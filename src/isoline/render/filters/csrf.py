"""Protection against cross-site request forgery.

Envoy's filter compares Origin with Host. It would also refuse clients that send no Origin, and
would trust other origins whatever their scheme. So it runs only for an Origin that is not trusted.
"""

from isoline.model.policies.csrf import Csrf
from isoline.model.rules import Rule
from isoline.render.filters.composite import ANY_VALUE, choice, has_header
from isoline.render.protos import Fields, extension, typed_struct

_SETTINGS = {"filter_enabled": {"default_value": {"numerator": 100}}}
_CHECK = extension("envoy.filters.http.csrf", typed_struct("filters.http.csrf.v3.CsrfPolicy", _SETTINGS))


def _check(rule: Rule) -> list[tuple[Fields, Fields]]:
    if not (policies := rule.policies.of(Csrf)):
        return []
    (policy,) = Csrf.merge(policies, ())
    applies = has_header("origin", ANY_VALUE)
    if untrusted := [{"not_matcher": has_header("origin", {"exact": each})} for each in policy.origins]:
        applies = {"and_matcher": {"predicate": [applies, *untrusted]}}
    return [(applies, _CHECK)]


FILTERS = (choice("csrf", _check),)
