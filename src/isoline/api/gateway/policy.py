"""What Gateway API's policies share: a `status.ancestors` that has room for only so many Gateways."""

from typing import Self

import msgspec
from msgspec.structs import replace

from isoline.api.schema.resource import Resource
from isoline.identity import GATEWAY_CONTROLLER, Ref

MOST_ANCESTORS = 16


class _AncestorRef(msgspec.Struct):
    name: str
    kind: str = "Gateway"
    namespace: str = ""


class _Ancestor(msgspec.Struct, rename="camel"):
    ancestor_ref: _AncestorRef
    controller_name: str


class _Status(msgspec.Struct):
    ancestors: tuple[_Ancestor, ...] = ()


class Policy(Resource, frozen=True, kw_only=True):
    only_ancestors: frozenset[Ref] | None = None
    """Our entries, if `status.ancestors` is full. Otherwise None, so a status write causes no compile."""

    derived = Resource.derived | {"only_ancestors"}

    def has_room_for(self, gateway: Ref | None) -> bool:
        """The specification calls a policy unimplementable on a Gateway that its status cannot list."""
        return gateway is None or self.only_ancestors is None or gateway in self.only_ancestors

    def with_status(self, status: bytes) -> Self:
        try:
            ancestors = msgspec.json.decode(status, type=_Status).ancestors
        except msgspec.DecodeError:
            return self
        if len(ancestors) < MOST_ANCESTORS:
            return self
        ours = (each.ancestor_ref for each in ancestors if each.controller_name == GATEWAY_CONTROLLER)
        refs = (Ref(each.kind, each.namespace or self.metadata.namespace, each.name) for each in ours)
        return replace(self, only_ancestors=frozenset(refs))
