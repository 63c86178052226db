"""The xDS port that `isoline run` opens for proxyless gRPC."""

import contextlib
import logging
import shlex
from collections.abc import AsyncIterator

import click

from isoline.local.envoy import CannotServe
from isoline.local.output.console import reachable_host
from isoline.render.proxyless.bootstrap import DEFAULT_PORT
from isoline.render.proxyless.catalog import Catalog
from isoline.xds.sotw import server as sotw


@contextlib.asynccontextmanager
async def serve_local_clients(catalog: Catalog, bind: str, port: int | None) -> AsyncIterator[None]:
    sotw.log.setLevel(logging.WARNING)  # The console reports only Envoy's NACKs.
    try:
        async with sotw.serve_clients(catalog, bind, DEFAULT_PORT if port is None else port) as bound:
            server = f"{reachable_host(bind)}:{bound}"
            click.echo(f"Serving gRPC clients on {server}")
            command = shlex.join(["isoline", "bootstrap", "--proxyless", "--server", server])
            click.echo(f'  export GRPC_XDS_BOOTSTRAP_CONFIG="$({command})"')
            yield
    except sotw.CannotListenError as error:
        raise CannotServe(str(error)) from None
