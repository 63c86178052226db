"""The backends behind a rule or a stream, with their shares and endpoints."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.rules import Backend
from isoline.model.sidecars import ALL_SIDECARS, MESH
from isoline.model.tables import Model
from isoline.model.upstreams import Endpoint, Share, Upstream


class Target(NamedTuple):
    backend: Backend
    share: Fraction
    endpoints: tuple[Endpoint, ...]
    """Only the ready endpoints."""
    pooled: bool = False
    """The endpoints are those of several backends together."""


def ready_endpoints(model: Model, gateway: Ref, upstream: Upstream | None) -> tuple[Endpoint, ...]:
    if upstream is None:
        return ()
    if upstream.address:
        return (upstream.address,)
    endpoints = model.endpoints.get((gateway, upstream.name))
    if endpoints is None and gateway.kind == MESH:
        endpoints = model.endpoints.get((ALL_SIDECARS, upstream.name))
    return tuple(each for each in endpoints or () if each.weight and each.port)


def targets(model: Model, gateway: Ref, backends: Sequence[Backend | Share]) -> list[Target]:
    """The shares add up to one. If no backend has any weight, an invalid backend takes everything."""
    found = list(_targets(model, gateway, backends))
    return found if any(each.share for each in found) else [*found, Target(Backend(None), Fraction(1), ())]


def _targets(model: Model, gateway: Ref, backends: Sequence[Backend | Share]) -> Iterator[Target]:
    total = sum(each.weight for each in backends) or 1
    for each in backends:
        backend = each if isinstance(each, Backend) else Backend(each.upstream, each.weight)
        share, endpoints = Fraction(each.weight, total), ready_endpoints(model, gateway, each.upstream)
        members = each.upstream.blend if each.upstream else ()
        if not members:
            yield Target(backend, share, endpoints)
        for member in members:
            part = Fraction(member.weight, sum(other.weight for other in members) or 1)
            own = replace(backend, upstream=member.upstream, weight=member.weight)
            yield Target(own, share * part, endpoints if member.upstream else (), len(members) > 1)
