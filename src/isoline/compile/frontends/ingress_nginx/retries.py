"""The `proxy-next-upstream` annotations."""

import re
from collections.abc import Iterator

from isoline.api.isoline.route_policy import LayeredRetryPolicy, RoutePolicySpec
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec

_NAME = "proxy-next-upstream"
_CONDITION = re.compile("error|timeout|invalid_header|non_idempotent|off|http_(50[0234]|40[34]|429)")
_USUAL, _USUAL_TRIES, _MOST_TRIES = ("error", "timeout"), 3, 10


def next_upstream(source: Source) -> Iterator[Spec]:
    """Nothing for the defaults, which need no policy."""
    annotations = source.annotations
    annotations.accept(f"{_NAME}-timeout")
    conditions, tries = (
        set(annotations.text(_NAME).split()),
        annotations.integer(f"{_NAME}-tries", _USUAL_TRIES),
    )
    if not (conditions and all(map(_CONDITION.fullmatch, conditions))):
        annotations.ignore(_NAME, "it must be conditions such as error and http_502, with spaces")
        conditions = set(_USUAL)
    any_method = "non_idempotent" in conditions or source.settings.boolean("retry-non-idempotent")
    if conditions == set(_USUAL) and tries == _USUAL_TRIES and not any_method:
        return
    statuses = tuple(sorted(int(each[5:]) for each in conditions if each.startswith("http_")))
    retry_on = ("connect-failure", "refused-stream", "reset") * ("error" in conditions)
    retry_on = (retry_on or ("connect-failure",) * ("timeout" in conditions)) + (
        "retriable-status-codes",
    ) * bool(statuses)
    if "off" in conditions or tries == 1 or not retry_on:
        policy = LayeredRetryPolicy(count=-1)
    else:
        policy = LayeredRetryPolicy(
            count=(tries if 0 < tries < _MOST_TRIES else _MOST_TRIES) - 1,  # To nginx, 0 means no limit.
            retry_on=retry_on,
            retriable_status_codes=statuses,
            idempotent_only=not any_method,
        )
    name = f"{_NAME}-tries" if _NAME not in annotations and tries != _USUAL_TRIES else _NAME
    yield Spec(annotations.origin(name), RoutePolicySpec(retry_policy=policy))
