"""`isoline run` as a source for the live view."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isoline.files.manifests import Manifests
from isoline.identity import FieldPath, Ref
from isoline.local.fleet import Fleet
from isoline.local.output import diagnostics
from isoline.model.reports import Finding
from isoline.pipeline import Pipeline
from isoline.render.settings import RenderSettings
from isoline.view.source import Problem, ProxyList, connected


@dataclass
class FileViewSource:
    title: str
    _manifests: Manifests
    pipeline: Pipeline
    render_settings: RenderSettings
    _fleet: Fleet

    def why_not_ready(self) -> str:
        return "" if self.change() else "reading the files"

    def change(self) -> int:
        return self._fleet.discovery.change

    async def list_proxies(self) -> ProxyList:
        proxies = [
            connected(gateway, each.proxy, "", each.pending_changes(), tuple(each.refusals()))
            for gateway, sessions in self._fleet.discovery.sessions().items()
            for each in sessions
        ]
        return ProxyList(proxies)

    def own_problems(self) -> Iterator[Problem]:
        return (_problem(diagnostics.of_file_error(each)) for each in self._manifests.errors)

    def problems_of(self, findings: Sequence[Finding]) -> Iterator[Problem]:
        return map(_problem, diagnostics.of_findings(findings, self, self.pipeline.objects))

    def locate(self, ref: Ref, field: FieldPath = ()) -> tuple[str, int]:
        try:
            return self._manifests.locate(ref, field)
        except KeyError:  # It is built in, or was deleted just now.
            return "", 0

    def addresses_of(self, gateway: Ref) -> Sequence[str]:
        return [*filter(None, [self.render_settings.bind_address])]

    def why_unreachable(self, gateway: Ref) -> str:
        return self._fleet.why_waiting(gateway)


def _problem(each: diagnostics.Diagnostic) -> Problem:
    return Problem(each.severity, each.object, each.field, each.message, each.file or None, each.line or None)
