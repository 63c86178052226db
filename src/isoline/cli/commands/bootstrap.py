"""`isoline bootstrap`: the configuration file of an Envoy that the user runs, or of a gRPC client."""

import json
import re
from ipaddress import ip_address

import click

from isoline.api.schema.names import SUBDOMAIN, ip_version
from isoline.cli import options
from isoline.identity import Ref
from isoline.render.bootstrap import bootstrap as envoy
from isoline.render.bootstrap.monitoring import with_monitoring
from isoline.render.proxyless.bootstrap import DEFAULT_PORT, client_bootstrap
from isoline.trust.authority import SERVER_NAME

_CONTROLLER = "isoline.isoline-system.svc"


def _server(_: click.Context, __: click.Parameter, text: str | None) -> tuple[str, int] | None:
    if text is None:
        return None
    host, _colon, port = text.rpartition(":")
    in_brackets = host.startswith("[") and host.endswith("]") and ip_version(host[1:-1]) == 6
    is_host = in_brackets or re.fullmatch(rf"{SUBDOMAIN}\.?", host.lower())
    if not is_host or not re.fullmatch("[0-9]{1,5}", port) or not 0 < int(port) < 2**16:
        raise click.BadParameter(f"{text!r} is not HOST:PORT")
    return host.strip("[]"), int(port)


def _address(_: click.Context, __: click.Parameter, text: str) -> str:
    if ip_version(text) is None:
        raise click.BadParameter(f"{text!r} is not an IP address")
    return str(ip_address(text))


@click.command()
@options.gateway("For an Envoy that serves this Gateway.")
@click.option("--proxyless", is_flag=True, help="For a gRPC client that dials xds:///.")
@click.option(
    "--namespace", metavar="NAME", callback=options.namespace_name, help="The gRPC client's own namespace."
)
@click.option(
    "--server",
    metavar="HOST:PORT",
    callback=_server,
    help=f"Where isoline is.  [default: {_CONTROLLER}:8001, or :{DEFAULT_PORT} with --proxyless]",
)
@click.option(
    "--bind",
    default="0.0.0.0",
    show_default=True,
    metavar="ADDR",
    callback=_address,
    help="The address of Envoy's readiness and metrics ports.",
)
def bootstrap(
    gateway: Ref | None, proxyless: bool, namespace: str | None, server: tuple[str, int] | None, bind: str
) -> None:
    """Print the bootstrap of an Envoy that you run yourself, or of a proxyless gRPC client."""
    if proxyless == bool(gateway):
        raise click.UsageError("Give either --gateway or --proxyless.")
    if gateway is None:
        config = client_bootstrap(*server or (_CONTROLLER, DEFAULT_PORT), namespace)
    elif namespace:
        raise click.UsageError("--namespace needs --proxyless.")
    else:
        remote = envoy.RemoteServer(*server or (_CONTROLLER, 8001), SERVER_NAME)
        config = with_monitoring(envoy.bootstrap(gateway, remote, envoy.ADMIN_SOCKET), bind)
    click.echo(json.dumps(config, indent=2))
