"""How every stage names an object and a field in it."""

from typing import NamedTuple

GATEWAY_CONTROLLER = "isoline.dev/gateway-controller"
INGRESS_CONTROLLER = "isoline.dev/ingress-controller"
FIELD_MANAGER = "isoline"
UI_PORT = 8003
"""Where `isoline status` finds a running process."""

FieldPath = tuple[str | int, ...]
"""Keys and list positions from the top of an object, spelt as in its manifest."""


class Ref(NamedTuple):
    """An object's identity. The namespace of a cluster-scoped object is empty."""

    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


def format_field(path: FieldPath) -> str:
    """Spell a path as Kubernetes does: `spec.rules[0].matches`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
