"""ReferenceGrant."""

from typing import Annotated

import msgspec

from isoline.api.gateway.shared import GROUP, Group, Kind, ObjectName
from isoline.api.schema.declarations import Length, Record, RefersTo
from isoline.api.schema.names import DNSLabel
from isoline.api.schema.resource import Resource


class ReferenceGrantFrom(Record, frozen=True, kw_only=True):
    group: Group
    kind: Kind
    namespace: DNSLabel


class ReferenceGrantTo(Record, frozen=True, kw_only=True):
    group: Group
    kind: Kind
    name: Annotated[ObjectName, RefersTo(is_dependency=False)] | None = None


class ReferenceGrantSpec(Record, frozen=True, kw_only=True):
    from_: Annotated[tuple[ReferenceGrantFrom, ...], Length(1, 16)] = msgspec.field(name="from")
    to: Annotated[tuple[ReferenceGrantTo, ...], Length(1, 16)]


class ReferenceGrant(Resource, frozen=True, kw_only=True):
    group = GROUP
    versions = ("v1", "v1beta1")
    plural = "referencegrants"

    spec: ReferenceGrantSpec
