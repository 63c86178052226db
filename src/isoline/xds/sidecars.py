"""A namespace's sidecars get its consumer routes, laid over the producer routes that all sidecars share.

Only a namespace with a connected sidecar has a snapshot.
"""

from collections.abc import Collection, Mapping
from typing import TypeVar

from isoline.identity import Ref
from isoline.model.sidecars import ALL_SIDECARS, MESH
from isoline.render.output import Update, Updates

K = TypeVar("K")
V = TypeVar("V")


class SidecarLayers:
    def __init__(self) -> None:
        self._layers: dict[Ref, Update] = {}

    def apply(self, updates: Updates, connected: Collection[Ref]) -> Updates:
        """`updates`, with those for sidecars replaced by what changes for each connected namespace."""
        for sidecars in (each for each in updates if each.kind == MESH):
            layer, update = self._layers.pop(sidecars, Update()), updates[sidecars]
            _store(layer.resources, update.resources)
            _store(layer.parts, update.parts)
            if layer.resources or layer.parts:
                self._layers[sidecars] = layer
        reached = connected if ALL_SIDECARS in updates else (each for each in updates if each in connected)
        changed = {each: self._overlay(each, updates) for each in reached if each.kind == MESH}
        return {each: update for each, update in updates.items() if each.kind != MESH} | changed

    def whole(self, sidecars: Ref) -> Update:
        return self._overlay(sidecars, self._layers)

    def _overlay(self, sidecars: Ref, listing: Updates) -> Update:
        """The present value of all that `listing` names for these sidecars."""
        own, shared = (self._layers.get(each, Update()) for each in (sidecars, ALL_SIDECARS))
        found = Update()
        for update in filter(None, map(listing.get, (ALL_SIDECARS, sidecars))):
            found.resources |= {
                key: own.resources.get(key) or shared.resources.get(key) for key in update.resources
            }
            found.parts |= {key: own.parts.get(key) or shared.parts.get(key) for key in update.parts}
        return found


def _store(stored: dict[K, V | None], changes: Mapping[K, V | None]) -> None:
    for key, value in changes.items():
        if value is None:
            stored.pop(key, None)
        else:
            stored[key] = value
