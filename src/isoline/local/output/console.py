"""What `isoline run` prints: what it serves, and each problem once."""

import shlex
from collections.abc import Iterator

import click

from isoline.files.errors import FileError
from isoline.files.manifests import Manifests
from isoline.identity import Ref
from isoline.local.output import diagnostics
from isoline.local.output.terminal import printable
from isoline.model.gateways import Host, HostKey, Port, PortKey
from isoline.model.matching.matches import PathKind, ValueKind
from isoline.model.reports import Finding
from isoline.model.rules import Rule
from isoline.pipeline import Changes, Pipeline

_MAX_EXAMPLES = 8


class Console:
    def __init__(self, manifests: Manifests, pipeline: Pipeline, bind: str, only_gateway: Ref | None) -> None:
        self._manifests, self._pipeline, self._only_gateway = manifests, pipeline, only_gateway
        self._address = reachable_host(bind)
        self._findings: dict[Ref, tuple[Finding, ...]] = {}
        self._file_errors: set[FileError] = set()
        self._refusals: dict[Ref, list[str]] = {}
        self._printed_urls: dict[Ref, list[str]] = {}
        self._updating: set[Ref] = set()
        self._idle = False

    def error(self, message: str) -> None:
        click.echo(f"{click.style('error', fg='red', bold=True)}: {printable(message)}", err=True)

    def compiled(self, changes: Changes) -> None:
        self._updating.update(changes.updates)
        self._print_file_errors()
        new: list[Finding] = []
        for ref, report in changes.reports.items():
            before = self._findings.pop(ref, ())
            if report and report.findings:
                self._findings[ref] = report.findings
                shown = {each.key for each in before}
                new += (each for each in report.findings if each.key not in shown)
            elif report and before:
                click.echo(f"{printable(str(ref))} is fine now", err=True)
        found = diagnostics.of_findings(new, self._manifests, self._pipeline.objects)
        for each in diagnostics.in_order(found):
            click.echo(each.styled(), err=True)
        self._print_if_idle()

    def settled(self, gateway: Ref, refusals: list[str]) -> None:
        """Called when the Gateway's Envoy has ACKed or NACKed everything that was compiled."""
        for message in refusals:
            if message not in self._refusals.get(gateway, ()):
                self.error(message)
        self._refusals[gateway] = refusals
        if gateway not in self._updating or refusals:
            return
        self._updating.remove(gateway)
        ports = {
            key: port for key, port in sorted(self._pipeline.model.ports.items()) if key.gateway == gateway
        }
        urls = [self._url(key, port) for key, port in ports.items()]
        if self._printed_urls.get(gateway) == urls:
            click.echo(f"Updated {gateway}")
            return
        self._printed_urls[gateway] = urls
        click.echo(f"Serving {gateway} on {', '.join(urls) or 'no port'}")
        for example in self._examples(ports):
            click.echo(f"  {printable(example)}")

    def _print_file_errors(self) -> None:
        errors = self._manifests.errors
        for error in errors:
            if error not in self._file_errors:
                kept = self._printed_urls and error.fatal
                note = "; its last good content stays in use" if kept else ""
                click.echo(diagnostics.of_file_error(error).styled() + note, err=True)
        self._file_errors = set(errors)

    def _print_if_idle(self) -> None:
        was_idle, self._idle = self._idle, next(self._pipeline.model.proxies.items(), None) is None
        if self._idle and not was_idle and not self._pipeline.client_catalog:
            wanted = self._only_gateway or "Gateway"
            message = (
                f"No {wanted} to serve yet; waiting for edits. --all-classes takes other controllers' too."
            )
            click.echo(message, err=True)

    def _url(self, key: PortKey, port: Port) -> str:
        if any(chain.http for chain in port.chains):
            scheme = "https" if port.tls else "http"
        else:
            scheme = "tls" if port.tls else key.transport.lower()
        return f"{scheme}://{self._address}:{port.bound}"

    def _examples(self, ports: dict[PortKey, Port]) -> Iterator[str]:
        hosts = sorted((key, host) for key, host in self._pipeline.model.hosts.items() if key.port in ports)
        seen: set[str] = set()
        for key, host in hosts:
            for rule in filter(_is_easy_to_curl, host.rules):
                command = self._curl(key, host, rule, ports[key.port])
                if len(seen) == _MAX_EXAMPLES:
                    return
                if command not in seen:
                    seen.add(command)
                    yield command

    def _curl(self, key: HostKey, host: Host, rule: Rule, port: Port) -> str:
        match = rule.match
        name = "localhost" if key.hostname == "*" else key.hostname.replace("*", "any")
        words = ["curl", *(["-X", match.method] if match.method else [])]
        for header in match.headers:
            words += ["-H", f"{header.name}: {header.value}"]
        if host.tls:
            authority = f"{name}:{port.bound}"
            words += ["-k", "--resolve", f"{authority}:{self._address}", f"https://{authority}"]
        else:
            words += ["-H", f"Host: {name}", f"http://{self._address}:{port.bound}"]
        words[-1] += match.path or "/"
        return shlex.join(words)


def reachable_host(bind: str) -> str:
    """The host to put in a URL to reach a socket that is bound to `bind`."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(bind, bind)
    return f"[{address}]" if ":" in address else address


def _is_easy_to_curl(rule: Rule) -> bool:
    """Whether a curl command that matches the rule is easy to write."""
    match = rule.match
    literal = match.path_kind is not PathKind.REGEX and all(
        each.kind is ValueKind.EXACT for each in match.headers
    )
    return literal and not match.query and not match.grpc_only
