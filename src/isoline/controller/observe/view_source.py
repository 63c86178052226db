"""The controller as a source for the live view."""

import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from isoline.config.keys import Ui
from isoline.controller.status.desired import DesiredStatus
from isoline.identity import FieldPath, Ref, format_field
from isoline.kube.client import Client
from isoline.model.reports import Finding, Severity
from isoline.pipeline import Pipeline
from isoline.render.settings import RenderSettings
from isoline.status.readiness import condition_in
from isoline.view.server import ADDRESS, serve_view
from isoline.view.source import Problem, ProxyList
from isoline.xds.delta.server import DiscoveryServer

log = logging.getLogger(__name__)


@dataclass
class ClusterViewSource:
    _client: Client
    pipeline: Pipeline
    render_settings: RenderSettings
    _xds: DiscoveryServer
    _wanted: DesiredStatus
    list_proxies: Callable[[], Coroutine[None, None, ProxyList]]
    why_not_ready: Callable[[], str]
    title: str = f"controller on {socket.gethostname()}"

    @asynccontextmanager
    async def shown(self, settings: Ui) -> AsyncIterator[None]:
        """Serve the view during the block. If its port is taken, only warn."""
        async with AsyncExitStack() as stack:
            try:
                if settings.enabled:
                    port = await stack.enter_async_context(serve_view(self, settings.port))
                    log.info("Serving the live view on port %d of %s.", port, ADDRESS)
            except OSError as error:
                log.warning("There is no live view: %s. Set ui.port.", error.strerror)
            yield

    def change(self) -> int:
        return self._xds.change

    def own_problems(self) -> Iterator[Problem]:
        if len(self._client.problems):
            message = "calls to the API server fail, so all this may be out of date; the log says why"
            yield Problem(Severity.ERROR, None, None, message)

    def problems_of(self, findings: Sequence[Finding]) -> Iterator[Problem]:
        for each in findings:
            field = format_field(each.origin.field) or None
            yield Problem(each.severity, str(each.origin.ref), field, each.message)

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        return "", 0

    def addresses_of(self, gateway: Ref) -> Sequence[str]:
        return [each["value"] for each in (self._wanted.of(gateway) or {}).get("addresses", ())]

    def why_unreachable(self, gateway: Ref) -> str:
        programmed = condition_in(self._wanted.of(gateway) or {}, "Programmed")
        return programmed["message"] if programmed.get("status") == "False" else ""
