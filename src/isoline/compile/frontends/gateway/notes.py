from collections.abc import Container, Sized
from dataclasses import dataclass, field

from isoline.compile.findings import Flaw, is_under
from isoline.identity import Ref
from isoline.model.record import Origin


@dataclass(slots=True)
class Notes:
    """What comes up while a route's rules are built for one Gateway."""

    gateway: Ref | None
    """None for a route that is only being checked."""
    invalid: list[Flaw] = field(default_factory=list)
    """Each spoils the rule that it is in."""
    protected: Container[Origin] = ()
    """Rules that a protection covers from outside the route."""
    unresolved: list[Flaw] = field(default_factory=list)
    ignored: list[Flaw] = field(default_factory=list)
    cautions: list[Flaw] = field(default_factory=list)
    """Faults of other objects that this route suffers from."""
    uses: dict[Ref, bool] = field(default_factory=dict)
    """Policies and XBackends that bear on the route, and whether each takes effect somewhere in it."""

    def is_invalid(self, origin: Origin) -> bool:
        return any(is_under(flaw.origin.field, origin.field) for flaw in self.invalid)

    def are_all_invalid(self, rules: Sized) -> bool:
        return bool(self.invalid) and len({flaw.origin.field[2] for flaw in self.invalid}) == len(rules)

    def reject(self, origin: Origin, message: str, reason: str = "UnsupportedValue") -> None:
        self.invalid.append(Flaw(origin, reason, message))

    def ignore(self, origin: Origin, message: str) -> None:
        self.ignored.append(Flaw(origin, "UnsupportedValue", message))

    def use(self, ref: Ref, takes_effect: bool = True) -> None:
        self.uses[ref] = self.uses.get(ref, False) or takes_effect
