import importlib
from collections.abc import Callable
from dataclasses import dataclass

from google.protobuf.message import Message

from isoline.model.rules import Rule


@dataclass(frozen=True)
class HttpFilter:
    name: str
    idle: Message
    """The filter's configuration on the listener, with which it passes every request."""
    for_rule: Callable[[Rule], Message | None]
    """Its per-route configuration. None leaves it off for that rule."""
    after_rerouting: "HttpFilter | None" = None
    """For an access control that cannot simply run twice. See rerouting.py."""


def filters_of(kind: str) -> tuple[HttpFilter, ...]:
    """The filters of a kind of policy, in order."""
    filters: tuple[HttpFilter, ...] = importlib.import_module(f"{__package__}.{kind}").FILTERS
    return filters
