"""`isoline wait`: block until every proxy serves an object's generation."""

import asyncio
import json
import logging
import re
from contextlib import suppress
from pathlib import Path

import click

from isoline.api.kinds import BY_KIND
from isoline.api.schema.duration import parse_duration
from isoline.api.schema.names import LABEL, SUBDOMAIN
from isoline.cli import options
from isoline.cli.main import InputError
from isoline.identity import Ref
from isoline.kube.client import Client, Json, Selection
from isoline.kube.errors import KubeError, NotFoundError
from isoline.kube.kubeconfig import Access, find_access
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.local.output.terminal import printable
from isoline.status.obstacles import obstacles_in

_ROUTES = ("HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute")
_KINDS = ("Gateway", "ListenerSet", *_ROUTES, "HTTPProxy", "RoutePolicy")
_FIRST_ANSWER_SECONDS = 30


def _target(_: click.Context, __: click.Parameter, text: str) -> Ref:
    """Takes what `kubectl apply -o name` prints, and how isoline itself names an object."""
    found = re.fullmatch(rf"([^/]+)/(?:({LABEL})/)?({SUBDOMAIN})", text)
    if not found:
        raise click.BadParameter(f"{text!r} is not KIND/NAME, such as httproute/web")
    spelling, _dot, group = found[1].lower().partition(".")
    for cls in (BY_KIND[kind] for kind in _KINDS):
        if spelling in (cls.kind.lower(), cls.plural) and group in ("", cls.group):
            return Ref(cls.kind, found[2] or "", found[3])
    raise click.BadParameter(f"{found[1]!r} is not one of {', '.join(_KINDS)}")


def _seconds(_: click.Context, __: click.Parameter, text: str) -> float:
    try:
        seconds = parse_duration(f"{text}s" if text[-1:].isdecimal() else text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if seconds < 0:
        raise click.BadParameter("must not be negative")
    return seconds


@click.command()
@click.argument("target", metavar="KIND/NAME", callback=_target)
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=options.namespace_name,
    help="By default that of the kubeconfig's context.",
)
@click.option(
    "--timeout",
    metavar="DURATION",
    default="5m",
    show_default=True,
    callback=_seconds,
    help="How long to wait, such as 90s. With 0, look once.",
)
@options.kubeconfig
@options.context
@options.output()
def wait(
    target: Ref,
    namespace: str | None,
    timeout: float,
    kubeconfig: Path | None,
    context: str | None,
    output: str,
) -> None:
    """Wait until every proxy serves the current generation of a route, Gateway, HTTPProxy or RoutePolicy."""
    logging.basicConfig(format="%(message)s")
    if namespace and target.namespace not in ("", namespace):
        raise click.UsageError(f"{target} is not in the namespace {namespace}")
    try:
        access = find_access(kubeconfig, context=context)
        waiter = _Waiter(target._replace(namespace=target.namespace or namespace or access.namespace))
        asyncio.run(waiter.run(access, timeout))
    except KubeError as error:
        raise InputError(printable(str(error))) from None
    click.echo(json.dumps(waiter.as_json(), indent=2) if output == "json" else waiter.as_text(timeout))
    raise SystemExit(1 if waiter.obstacles else 0)


class _Waiter:
    def __init__(self, ref: Ref) -> None:
        self.obstacles = obstacles_in(None)
        self._ref = ref
        self._generation: int | None = None
        self._selection = Selection(ref.namespace, fields=f"metadata.name={ref.name}")
        self._changed = asyncio.Event()

    async def run(self, access: Access, timeout: float) -> None:
        async with Client(access) as client:
            await client.log_in()
            deadline = asyncio.get_running_loop().time() + timeout
            resource = await self._read_once(client)
            watch = Watch(client, resource, self._observe, self._selection)
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline), asyncio.TaskGroup() as tasks:
                    watching = tasks.create_task(watch.run())
                    await self._show_progress()
                    watching.cancel()

    def as_json(self) -> Json:
        return {
            "object": str(self._ref),
            "generation": self._generation,
            "ready": not self.obstacles,
            "obstacles": [each._asdict() for each in self.obstacles],
        }

    def as_text(self, timeout: float) -> str:
        if not self.obstacles:
            return f"{self._ref} is ready: every proxy serves generation {self._generation}"
        causes = (f"  {printable(str(each))}" for each in self.obstacles)
        return "\n".join([f"{self._ref} is not ready after {timeout:g} s:", *causes])

    async def _read_once(self, client: Client) -> ApiResource:
        """Read the object once. Unlike the watch, this fails if the cluster is unreachable."""
        cls = BY_KIND[self._ref.kind]
        for version in cls.versions:
            resource = ApiResource(cls.group_version(version), cls.kind, cls.plural)
            try:
                async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
                    found = await client.list_all(resource, self._selection)
            except NotFoundError:
                continue
            except TimeoutError:
                raise KubeError(f"the API server at {client.server} does not answer") from None
            self._update(next((each for each in found if each["metadata"]["name"] == self._ref.name), None))
            return resource
        raise KubeError(f"the cluster lacks the CRD for {cls.kind}")

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        if ref == self._ref and self.obstacles:
            self._update(json.loads(raw) if raw else None)

    def _update(self, manifest: Json | None) -> None:
        self._generation = manifest["metadata"].get("generation", 1) if manifest else None
        self.obstacles = obstacles_in(manifest)
        self._changed.set()

    async def _show_progress(self) -> None:
        shown: set[str] = set()
        while self.obstacles:
            lines = [f"Waiting for {self._ref}: {printable(str(each))}" for each in self.obstacles]
            for line in lines:
                if line not in shown:
                    click.echo(line, err=True)
            shown = set(lines)
            self._changed.clear()
            await self._changed.wait()
