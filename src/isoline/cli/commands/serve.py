"""`isoline serve`: the controller."""

import asyncio
import dataclasses
import importlib
import logging
import os
from pathlib import Path

import click
from msgspec.structs import replace

from isoline.cli import options
from isoline.cli.main import InputError, gc_paused
from isoline.config.file import ConfigError
from isoline.config.keys import load_config
from isoline.controller.observe.logs import start_logging
from isoline.kube.errors import CredentialsError
from isoline.kube.kubeconfig import find_access

log = logging.getLogger(__name__)

_PLUGIN_SECONDS = 60


@click.command()
@options.kubeconfig
@options.context
@click.option("--gateway", metavar="NS/NAME", help="Serve this Gateway alone, on Envoys that you run.")
@options.config_file
@options.ingress_class_names
@options.root_namespaces
@click.option("--shadow", is_flag=True, help="Write nothing to the objects that another controller serves.")
def serve(
    kubeconfig: Path | None,
    context: str | None,
    gateway: str | None,
    config_file: Path | None,
    shadow: bool,
    **lists: tuple[str, ...],
) -> None:
    """Run the controller in, or against, a Kubernetes cluster."""
    # gRPC reads this as it loads. Otherwise it writes lines of its own, in neither of our formats.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    with gc_paused():
        _import_aiohttp()
        from isoline.controller.process import serve_until_signalled

    try:
        config = load_config(config_file, gateway, None, **lists)
        config = replace(config, shadow=shadow or config.shadow)
        access = find_access(kubeconfig, context=context)
        if not os.isatty(0):  # Nobody is there to log in, or to interrupt a plugin that hangs.
            access = dataclasses.replace(access, plugin_timeout=_PLUGIN_SECONDS)
        start_logging(config.log)
        for warning in config.warnings:
            log.warning("%s", warning)
        asyncio.run(serve_until_signalled(config, access))
    except (ConfigError, CredentialsError) as error:
        raise InputError(str(error)) from None
    except Exception:
        log.exception("Stopping because of a bug. The Envoys keep their last configuration.")
        raise SystemExit(1) from None


def _import_aiohttp() -> None:
    """It loads the system's CA file twice, for TLS contexts that we never use. That takes 60 ms and 2 MB."""
    usual = os.environ.get("SSL_CERT_FILE")
    os.environ["SSL_CERT_FILE"] = os.devnull
    try:
        importlib.import_module("aiohttp")
    finally:
        if usual is None:
            del os.environ["SSL_CERT_FILE"]
        else:
            os.environ["SSL_CERT_FILE"] = usual
