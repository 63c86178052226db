"""What the live view needs from the process that it shows. Called only while a request is served."""

import enum
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from isoline.identity import FieldPath, Ref
from isoline.model.reports import Finding, Severity
from isoline.pipeline import Pipeline
from isoline.render.settings import RenderSettings
from isoline.xds.progress import PendingChange, RefusalReport

NO_ENVOY = "no Envoy is connected"


class Problem(NamedTuple):
    """Has the same fields as a finding in the JSON of `isoline check`."""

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
    """Why some Envoys may be missing from the list. Empty if it is complete."""

    def without_envoy(self, gateways: Iterable[Ref]) -> set[Ref]:
        served = {each.gateway for each in self.proxies if each.state is not State.DISCONNECTED}
        return set() if self.why_incomplete else set(gateways) - served


class ViewSource(Protocol):
    title: str
    pipeline: Pipeline
    render_settings: RenderSettings

    def why_not_ready(self) -> str:
        """Until this is empty, the pipeline must not be read."""

    def change(self) -> int:
        """A number that increases whenever the model may have changed."""

    async def list_proxies(self) -> ProxyList: ...

    def own_problems(self) -> Iterable[Problem]:
        """Problems that the compiler does not see: unreadable files, or a failing API server."""

    def problems_of(self, findings: Sequence[Finding]) -> Iterable[Problem]: ...

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        """A file and a line; empty and 0 for what is in no file."""

    def addresses_of(self, gateway: Ref) -> Sequence[str]: ...

    def why_unreachable(self, gateway: Ref) -> str:
        """Why an accepted Gateway's Envoys cannot take traffic. Empty if they can."""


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
