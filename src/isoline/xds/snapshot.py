from isoline.render.output import Kind, Part, PartKey, Resource, Update
from isoline.render.routes.nacks import with_replacements
from isoline.render.runtime import NO_LIMITS
from isoline.xds.delta.nack_bisector import NackedRoute


class Snapshot:
    """What every proxy of one Gateway should come to hold."""

    def __init__(self) -> None:
        self.resources: dict[Kind, dict[str, Resource]] = {kind: {} for kind in Kind}
        self.resources[Kind.RUNTIME][NO_LIMITS.name] = NO_LIMITS
        self.parts: dict[PartKey, Part] = {}
        self.nacked_routes: dict[PartKey, dict[bytes, NackedRoute]] = {}
        """The routes of each host that an Envoy has refused. No proxy is sent them again."""
        self.earlier_secrets: dict[str, Resource] = {}
        """What an Envoy held before each secret last changed. It stands in for one that is refused."""
        self.live = False
        """Until the Gateway is known and accepted, proxies keep the routing that they have."""
        self.suspended = False
        """It is known, and not accepted."""

    def apply(self, update: Update) -> None:
        for (kind, name), resource in update.resources.items():
            if resource is None:
                self.resources[kind].pop(name, None)
                if kind is Kind.SECRET:
                    self.earlier_secrets.pop(name, None)
            else:
                self.resources[kind][name] = resource
        for key, part in update.parts.items():
            if part is None:
                self.parts.pop(key, None)
            else:
                self.parts[key] = part
            self.record_nacked_routes(key, self.nacked_routes.pop(key, {}))
        self.live, self.suspended = not update.suspended, update.suspended

    def record_nacked_routes(self, key: PartKey, nacked_routes: dict[bytes, NackedRoute]) -> None:
        """Keep those of `nacked_routes` that are about this host as it is now."""
        part = self.parts.get(key)
        if current := {route: each for route, each in nacked_routes.items() if part and route in part.routes}:
            self.nacked_routes.setdefault(key, {}).update(current)

    def acceptable_part(self, key: PartKey) -> Part | None:
        if key not in self.nacked_routes:
            return self.parts.get(key)
        replacements = {route: nacked.replacement for route, nacked in self.nacked_routes[key].items()}
        return with_replacements(self.parts[key], replacements)
