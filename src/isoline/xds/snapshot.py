from isoline.render.output import Kind, Part, PartKey, Resource, Update
from isoline.render.routes.nacks import with_replacements
from isoline.render.runtime import NO_LIMITS
from isoline.xds.delta.nack_bisector import Verdict


class Snapshot:
    """What every proxy of one Gateway should come to hold."""

    def __init__(self) -> None:
        self.resources: dict[Kind, dict[str, Resource]] = {kind: {} for kind in Kind}
        self.resources[Kind.RUNTIME][NO_LIMITS.name] = NO_LIMITS
        self.parts: dict[PartKey, Part] = {}
        self.verdicts: dict[PartKey, dict[bytes, Verdict]] = {}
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
            self.convict(key, self.verdicts.pop(key, {}))
        self.live, self.suspended = not update.suspended, update.suspended

    def convict(self, key: PartKey, verdicts: dict[bytes, Verdict]) -> None:
        """Keep those of `verdicts` that are about this host as it is now."""
        part = self.parts.get(key)
        if current := {route: each for route, each in verdicts.items() if part and route in part.routes}:
            self.verdicts.setdefault(key, {}).update(current)

    def acceptable_part(self, key: PartKey) -> Part | None:
        if key not in self.verdicts:
            return self.parts.get(key)
        replacements = {route: verdict.replacement for route, verdict in self.verdicts[key].items()}
        return with_replacements(self.parts[key], replacements)
