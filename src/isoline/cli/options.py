"""Options that several commands share. `status` uses them, so they import nothing of the compiler."""

import re
from collections.abc import Callable
from pathlib import Path

import click

from isoline.api.schema.names import LABEL, SUBDOMAIN
from isoline.identity import Ref

_Decorator = Callable[[Callable[..., None]], Callable[..., None]]
_Callback = Callable[[click.Context, click.Parameter, tuple[str, ...]], tuple[str, ...]]


def _names(pattern: str, what: str) -> _Callback:
    def split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip() for text in given for name in text.split(","))
        for name in names:
            if not re.fullmatch(pattern, name):
                raise click.BadParameter(f"{name!r} is not the name of {what}")
        return names

    return split


def _gateway_ref(_context: click.Context, _parameter: click.Parameter, text: str | None) -> Ref | None:
    if text is None:
        return None
    if not re.fullmatch(f"{LABEL}/{SUBDOMAIN}", text):
        raise click.BadParameter(f"{text!r} is not NAMESPACE/NAME, such as default/web")
    return Ref("Gateway", *text.split("/"))


def namespace_name(_context: click.Context, _parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not re.fullmatch(LABEL, text):
        raise click.BadParameter(f"{text!r} is not the name of a namespace")
    return text


def output(*more_formats: str) -> _Decorator:
    formats = click.Choice(["text", "json", *more_formats])
    return click.option("-o", "--output", type=formats, default="text", show_default=True, help="The format.")


def gateway(description: str) -> _Decorator:
    return click.option("--gateway", metavar="NS/NAME", callback=_gateway_ref, help=description)


kubeconfig = click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="How to reach the cluster. By default KUBECONFIG, ~/.kube/config, or the pod's account.",
)
context = click.option(
    "--context", metavar="NAME", help="The kubeconfig's context to use. By default its current one."
)
config_file = click.option(
    "--config", "config_file", type=click.Path(path_type=Path), metavar="FILE", help="The configuration file."
)
ingress_class_names = click.option(
    "--ingress-class-name",
    "ingress_class_names",
    metavar="NAME,...",
    multiple=True,
    callback=_names(SUBDOMAIN, "a class"),
    help="Also take the Ingresses and HTTPProxies of these classes.",
)
root_namespaces = click.option(
    "--root-namespaces",
    metavar="NAME,...",
    multiple=True,
    callback=_names(LABEL, "a namespace"),
    help="Allow root HTTPProxies in these namespaces only.",
)
