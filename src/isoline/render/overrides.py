"""Makes hosts answer 500 and suspends Gateways after a stage has crashed.

This is no stage of the incremental graph, so it cannot fail along with one.
"""

from collections.abc import Callable, Set

from envoy.config.route.v3.route_components_pb2 import VirtualHost

from isoline.identity import Ref
from isoline.model.gateways import HostKey
from isoline.model.tables import Model
from isoline.render.names import listener_name, stat_name
from isoline.render.output import Part, Update, Updates
from isoline.render.protos import direct_response, encode_routes, serialize
from isoline.render.routes.layout import scope_of, table_of
from isoline.render.routes.matches import EVERYTHING
from isoline.render.settings import RenderSettings

_CLOSED = encode_routes(direct_response("not-compiled", EVERYTHING, 500))


class Overrides:
    def __init__(
        self, model: Model, settings: RenderSettings, rendered: Callable[[HostKey], Part | None]
    ) -> None:
        self._model, self._settings, self._rendered = model, settings, rendered
        self._closed: Set[HostKey] = frozenset()
        self._suspended: Set[Ref] = frozenset()

    def apply(self, updates: Updates, closed: Set[HostKey], suspended: Set[Ref]) -> None:
        """Amends `updates`, so that from now on exactly these hosts fail and these Gateways are suspended."""
        for key in self._closed | closed:
            name = listener_name(key.port), key.hostname
            if key not in closed:
                self._update_of(updates, key.port.gateway).parts[name] = self._rendered(key)
            elif key not in self._closed or name in updates.get(key.port.gateway, Update()).parts:
                self._update_of(updates, key.port.gateway).parts[name] = self._closed_part(key)
        for gateway in self._suspended ^ suspended:
            self._update_of(updates, gateway)
        for gateway in updates.keys() & suspended:
            updates[gateway].suspended = True
        self._closed, self._suspended = closed, suspended

    def _update_of(self, updates: Updates, gateway: Ref) -> Update:
        exists, unaccepted = self._model.proxies.get(gateway), self._model.suspended.get(gateway)
        return updates.setdefault(gateway, Update(exists=bool(exists), unaccepted=bool(unaccepted)))

    def _closed_part(self, key: HostKey) -> Part:
        table = table_of(key, self._settings)
        head = serialize(VirtualHost(name=stat_name(key.hostname), domains=[key.hostname]))
        return Part(table, key.hostname, head, _CLOSED, (), scope_of(key, table))
