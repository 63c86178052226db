import asyncio
import contextlib
import dataclasses
import functools
import ipaddress
import logging
import shlex
import signal
import ssl
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from isoline.cli import inputs, options
from isoline.cli.main import InputError, gc_paused
from isoline.files.manifests import Manifests
from isoline.files.watch import Watcher
from isoline.identity import UI_PORT, Ref
from isoline.local.envoy import CannotServe, find_envoy
from isoline.local.fleet import Fleet
from isoline.local.output.console import Console, reachable_host
from isoline.pipeline import Pipeline
from isoline.render.proxyless.bootstrap import DEFAULT_PORT
from isoline.render.settings import RenderSettings

if TYPE_CHECKING:
    from isoline.config.keys import Config
    from isoline.view.source import ViewSource


def _address(_context: click.Context, _parameter: click.Parameter, text: str) -> str:
    try:
        return str(ipaddress.ip_address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        raise click.BadParameter("must be an IP address") from None


@click.command()
@inputs.paths_argument
@click.option(
    "--bind",
    metavar="ADDR",
    default="127.0.0.1",
    show_default=True,
    callback=_address,
    help="The address to listen on.",
)
@click.option(
    "--port-offset",
    metavar="N",
    type=click.IntRange(-65534, 65534),
    default=0,
    help="Add this to every listener's port.",
)
@options.gateway("Serve this Gateway alone.")
@inputs.echo_backends_option
@inputs.all_classes_option
@click.option("--envoy", metavar="BINARY", help="The Envoy to run, in place of the installed one.")
@click.option("--access-log", is_flag=True, help="Print a line for each request.")
@click.option(
    "--metrics-port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help="Serve Envoy's metrics at /metrics on this port, or 0 for any.",
)
@click.option("--route-tables", hidden=True, expose_value=False)  # No effect.
@click.option("--proxyless", is_flag=True, help="Also serve xDS to gRPC clients that dial xds:///.")
@click.option("--ui", is_flag=True, help="Serve a live view for the browser and for `isoline status`.")
@click.option(
    "--ui-port",
    metavar="N",
    type=click.IntRange(0, 65535),
    help=f"Its port on 127.0.0.1, or 0 for any. Implies --ui.  [default: {UI_PORT}]",
)
@options.config_file
@options.ingress_class_names
@options.root_namespaces
def run(
    paths: tuple[str, ...],
    bind: str,
    port_offset: int,
    gateway: Ref | None,
    echo_backends: bool,
    all_classes: bool,
    envoy: str | None,
    access_log: bool,
    metrics_port: int | None,
    proxyless: bool,
    ui: bool,
    ui_port: int | None,
    config_file: Path | None,
    **lists: tuple[str, ...],
) -> None:
    """Serve manifests on local Envoy processes and follow edits.

    PATH is a file, a folder or - for standard input.
    """
    logging.basicConfig(format="%(message)s")
    logging.getLogger("isoline.xds").setLevel(logging.CRITICAL)  # The console reports refusals itself.
    config = inputs.read_config(config_file, **lists)
    manifests = inputs.open_manifests(paths)
    render_settings = _render_settings(config, bind, access_log)

    async def serve(binary: Path) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stand_ins = None
            if echo_backends:
                from isoline.local.stand_ins import LocalStandIns  # Its libraries take 15 MB.

                stand_ins = await stack.enter_async_context(LocalStandIns())
            settings = dataclasses.replace(
                inputs.compile_settings(config, all_classes),
                only_gateway=gateway,
                port_offset=port_offset,
                stand_ins=stand_ins,
                proxyless=proxyless or bool(config and config.proxyless.enabled),
            )
            pipeline = Pipeline(settings, render_settings, survive_bugs=True)
            console = Console(manifests, pipeline, bind, gateway)
            watcher = stack.enter_context(Watcher(paths))
            fleet = await stack.enter_async_context(Fleet(binary, console))
            if metrics_port is not None:
                await _serve_metrics(stack, fleet, bind, metrics_port)
            if ui or ui_port is not None:
                from isoline.local.view_source import FileViewSource

                title = f"isoline run {' '.join(paths)}"
                source = FileViewSource(title, manifests, pipeline, render_settings, fleet)
                await _serve_view(stack, source, UI_PORT if ui_port is None else ui_port)
            serve_clients = functools.partial(_serve_clients, stack, pipeline, bind, config)
            following = _follow(manifests, watcher, pipeline, fleet, console, serve_clients)
            await _until_signalled(asyncio.gather(following, fleet.failure))

    try:
        asyncio.run(serve(find_envoy(envoy)))
    except CannotServe as error:
        raise InputError(str(error)) from None


async def _follow(
    manifests: Manifests,
    watcher: Watcher,
    pipeline: Pipeline,
    fleet: Fleet,
    console: Console,
    once_compiled: Callable[[], Awaitable[None]],
) -> None:
    with gc_paused():
        changes = pipeline.apply(inputs.load(manifests))
    await once_compiled()
    while True:
        console.compiled(changes)
        fleet.apply(changes)
        changes = pipeline.apply(manifests.reload(await watcher.changes(), watcher.is_unsettled))


async def _serve_clients(
    stack: contextlib.AsyncExitStack, pipeline: Pipeline, bind: str, config: "Config | None"
) -> None:
    if not pipeline.client_catalog:
        return
    from isoline.xds.sotw import server as sotw

    sotw.log.setLevel(logging.WARNING)  # The console reports only Envoy's NACKs.
    port = config.proxyless.port if config else DEFAULT_PORT
    try:
        port = await stack.enter_async_context(sotw.serve_clients(pipeline.client_catalog, bind, port))
    except sotw.CannotListenError as error:
        raise CannotServe(str(error)) from None
    server = f"{reachable_host(bind)}:{port}"
    click.echo(f"Serving gRPC clients on {server}")
    command = shlex.join(["isoline", "bootstrap", "--proxyless", "--server", server])
    click.echo(f'  export GRPC_XDS_BOOTSTRAP_CONFIG="$({command})"')


async def _serve_metrics(stack: contextlib.AsyncExitStack, fleet: Fleet, bind: str, port: int) -> None:
    from isoline.local.metrics import serve_metrics

    try:
        port = await stack.enter_async_context(serve_metrics(fleet.admin_sockets, bind, port))
    except OSError as error:
        raise CannotServe(f"cannot serve metrics: {error.strerror}. Try another --metrics-port.") from None
    click.echo(f"Metrics on http://{reachable_host(bind)}:{port}/metrics")


async def _serve_view(stack: contextlib.AsyncExitStack, source: "ViewSource", port: int) -> None:
    from isoline.view.server import ADDRESS, serve_view

    try:
        port = await stack.enter_async_context(serve_view(source, port))
    except OSError as error:
        raise CannotServe(f"cannot serve the live view: {error.strerror}. Try --ui-port.") from None
    click.echo(f"Live view on http://{ADDRESS}:{port}")


async def _until_signalled(work: asyncio.Future[tuple[None, None]]) -> None:
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        asyncio.get_running_loop().add_signal_handler(number, work.cancel)
    with contextlib.suppress(asyncio.CancelledError):
        await work


def _render_settings(config: "Config | None", bind: str, access_log: bool) -> RenderSettings:
    settings = inputs.render_settings(config)
    return replace(
        settings,
        bind_address=bind,
        exclusive_ports=True,
        access_log=access_log and settings.access_log,
        system_authorities=ssl.get_default_verify_paths().cafile or settings.system_authorities,
        on_linux=sys.platform == "linux",
    )
