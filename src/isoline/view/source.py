"""What the view needs of the process that it shows. Nothing here is called while nobody looks."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from isoline.identity import FieldPath, Ref
from isoline.model.reports import Finding, Severity
from isoline.pipeline import Pipeline
from isoline.render.settings import RenderSettings
from isoline.xds.progress import PendingChange, RefusalReport


class Problem(NamedTuple):
    """As a finding of `isoline check`."""

    severity: Severity
    object: str | None
    field: str | None
    message: str
    file: str | None = None
    line: int | None = None


class State(enum.StrEnum):
    """The worst comes first."""

    REFUSING = "refusing"
    DISCONNECTED = "disconnected"
    LAGGING = "lagging"
    CURRENT = "current"


class ProxyState(NamedTuple):
    gateway: Ref
    name: str
    address: str
    state: State
    detail: str
    refusals: tuple[RefusalReport, ...] = ()


class ProxyList(NamedTuple):
    proxies: list[ProxyState]
    why_incomplete: str = ""
    """Why some proxies may be missing from it."""


class ViewSource(Protocol):
    title: str
    pipeline: Pipeline
    render_settings: RenderSettings

    def why_not_ready(self) -> str:
        """Until this is empty, the pipeline must not be read."""

    def change(self) -> int:
        """A number that moves whenever the model may have."""

    async def list_proxies(self) -> ProxyList: ...

    def own_problems(self) -> Iterable[Problem]:
        """Those of the files or of the API server, which the compiler never hears of."""

    def problems_of(self, findings: Sequence[Finding]) -> Iterable[Problem]: ...

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        """A file and a line; empty and 0 for what is in no file."""

    def addresses_of(self, gateway: Ref) -> Sequence[str]: ...

    def why_unreachable(self, gateway: Ref) -> str:
        """For an accepted Gateway whose Envoys cannot take traffic."""


def connected(
    gateway: Ref,
    name: str,
    address: str,
    pending: Iterator[PendingChange],
    refusals: tuple[RefusalReport, ...],
) -> ProxyState:
    if refusals:
        return ProxyState(gateway, name, address, State.REFUSING, f"refuses {refusals[0].what}", refusals)
    if change := next(pending, None):
        return ProxyState(gateway, name, address, State.LAGGING, change.activity)
    return ProxyState(gateway, name, address, State.CURRENT, "serves the latest configuration")
