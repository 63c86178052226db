"""Limits on the size of a request's body."""

import re
from collections.abc import Iterator

from isoline.api.isoline.request_body import RequestBodyPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, ConvertedRoute, PolicyCompiler
from isoline.model.policies.body_limit import BodyLimit
from isoline.model.record import Origin

_SIZE = re.compile(r"([0-9]{1,18})([kmg]?)", re.IGNORECASE)
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
LARGEST_BODY = 2**53 - 1


def body_size(text: str) -> int | None:
    """Parses a size as nginx writes it."""
    size = _SIZE.fullmatch(text)
    return int(size[1]) * _UNITS[size[2].lower()] if size else None


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[BodyLimit]:
    if spec.request_body_policy:
        yield BodyLimit(spec.request_body_policy.max_bytes)


def _convert(limits: tuple[BodyLimit, ...], _: ConvertedRoute) -> RoutePolicySpec:
    smallest = min(each.max_bytes for each in limits)
    return RoutePolicySpec(request_body_policy=RequestBodyPolicy(max_bytes=smallest))


COMPILER = PolicyCompiler(_compile, _convert)
