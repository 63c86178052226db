import json
from collections.abc import Iterator
from typing import Any

import click

from isoline.analyze.documents import Document, explanation_document
from isoline.analyze.explain import explain as analysis
from isoline.analyze.simulate.requests import LOOPBACK, Request, parse_request
from isoline.cli import inputs, options
from isoline.cli.analysis import Compiled, cite, stop_if_unreadable
from isoline.cli.main import InputError, gc_paused
from isoline.identity import Ref
from isoline.local.output.terminal import printable
from isoline.model.gateways import Transport
from isoline.model.sidecars import MESH, named_service, sidecars_in
from isoline.model.tables import Model

_SHOWN = 10
_LABEL_WIDTH = 10

_Rows = Iterator[tuple[str, str]]


@click.command()
@click.argument("url")
@inputs.optional_paths_argument
@click.option("-X", "--request", "method", metavar="METHOD", help="The method.  [default: GET]")
@click.option(
    "-H",
    "--header",
    "headers",
    metavar="'NAME: VALUE'",
    multiple=True,
    help="A header. Host overrides the URL's host.",
)
@click.option(
    "--client", metavar="ADDR", default=LOOPBACK, show_default=True, help="The client's IP address."
)
@options.gateway("The Gateway that gets it.")
@click.option(
    "--from", "caller", metavar="NAMESPACE", help="A pod with a sidecar calls the Service that the URL names."
)
@inputs.base_options
@options.output()
def explain(
    url: str,
    paths: tuple[str, ...],
    method: str | None,
    headers: tuple[str, ...],
    client: str,
    gateway: Ref | None,
    caller: str | None,
    output: str,
    **source: Any,
) -> None:
    """Say where a request goes and why, without sending it.

    The URL's scheme is http, https, grpc, grpcs, ws, wss, tls, tcp or udp, and its port is a listener's.
    PATH is a file, a folder or - for standard input.
    """
    if any("://" in path for path in paths):
        raise click.UsageError("The URL comes first, and then the PATHs.")
    if caller and gateway:
        raise click.UsageError("Give either --from or --gateway.")
    try:
        request = parse_request(url, method, headers, client)
    except ValueError as error:
        raise click.UsageError(printable(str(error))) from None
    with gc_paused():
        given = inputs.Input(inputs.read_base(**source), paths)
        compiled = Compiled(given)
    stop_if_unreadable(given)
    if gateway and not compiled.model.proxies.get(gateway):
        raise InputError(f"{gateway} does not exist, is not ours or is not accepted")
    service = _dialled(url, request, caller, given) if caller else None
    gateway = sidecars_in(caller) if caller else gateway
    gateway = gateway or _only_gateway(compiled.model, request, given.base.settings.from_files)
    explanation = analysis.explain(
        compiled.model,
        request,
        gateway,
        given.base.edge,
        compiled.hostnames_of,
        compiled.others(),
        service,
        tests_passwords=True,
    )
    document = explanation_document(explanation, compiled.sources)
    if output == "json":
        click.echo(json.dumps(document, indent=2))
        return
    for label, text in _rows(document):
        click.echo(f"{click.style(label.ljust(_LABEL_WIDTH), bold=True)}{printable(text)}" if text else "")


def _dialled(url: str, request: Request, caller: str, given: inputs.Input) -> Ref:
    """The URL decides, since a sidecar goes by the address and not by the Host header."""
    if not given.base.settings.mesh:
        raise InputError("there are no sidecars: the configuration leaves mesh.enabled off")
    if request.transport is Transport.UDP:
        raise InputError("sidecars leave UDP alone")
    hostname = parse_request(url).hostname
    if (ref := named_service(hostname, caller)) is None:
        raise InputError(f"{hostname} names no Service: write NAME, NAME.NAMESPACE or NAME.NAMESPACE.svc")
    if ref not in given.resources and not given.base.settings.stand_ins:
        raise InputError(f"{ref} does not exist")
    return ref


def _only_gateway(model: Model, request: Request, from_files: bool) -> Ref | None:
    """In a cluster each Gateway has an address of its own, so many share a port."""
    gateways = analysis.gateways_on_port(model, request)
    if len(gateways) > 1 and not from_files:
        gateways = analysis.gateways_serving(model, request, gateways) or gateways
    if len(gateways) > 1:
        names = " and ".join(f"{each.namespace}/{each.name}" for each in gateways)
        raise InputError(f"the Gateways {names} listen on port {request.port}; choose one with --gateway")
    return gateways[0] if gateways else None


def _rows(document: Document) -> _Rows:
    request = document["request"]
    yield "Request", f"{request.get('method', 'connection to')} {request['url']}"
    if document["matchedPath"] not in (None, request.get("path")):
        yield "", f"matched as {document['matchedPath']}"
    yield "Result", _result(document)
    yield "", ""
    yield from _route(document)
    outcomes = document["outcomes"]
    for outcome in outcomes:
        if len(outcomes) > 1:
            yield "", ""
            yield f"{outcome['share']:.1%}".replace(".0%", "%"), _summary(outcome)
        yield from _outcome(outcome)
    yield from _listed(
        "Lost", [(f"{cite(each)}: {each['match']}", each["reason"]) for each in document["nearMisses"]]
    )
    yield from _listed("Left out", [(cite(each), each["message"]) for each in document["leftOut"]])


def _result(document: Document) -> str:
    outcomes = dict.fromkeys(_summary(each) for each in document["outcomes"] if each["share"])
    grpc = f" (gRPC status {document['grpcStatus']})" if document["grpcStatus"] else ""
    return ", or ".join(outcomes) + grpc


def _summary(outcome: Document) -> str:
    if outcome["passedThrough"]:
        return "passed through to the Service, since no route applies"
    if outcome["location"]:
        return f"{outcome['status']} to {outcome['location']}"
    if outcome["status"]:
        return f"{outcome['status']} from the proxy"
    backend = outcome["backend"]
    return f"forwarded to {_name(backend)}" if backend and not outcome["cause"] else "the connection fails"


def _name(backend: Document) -> str:
    return f"{backend['kind']} {backend['namespace']}/{backend['name']}:{backend['port']}"


def _route(document: Document) -> _Rows:
    if (document["gateway"] or "").startswith(f"{MESH}/"):
        yield "Sidecar", f"in namespace {document['gateway'].split('/')[1]}"
    elif document["gateway"]:
        yield "Listener", cite(document["listener"]) if document["listener"] else document["gateway"]
    if tls := document["tls"]:
        handling = (
            f"terminated with {', '.join(tls['certificates'])}" if tls["terminated"] else "passed through"
        )
        yield "TLS", f"{tls['serverName']}, {handling}"
    if document["host"]:
        yield "Host", document["host"]
    if rule := document["rule"]:
        yield "Rule", cite(rule) + (f", named {rule['name']}" if rule["name"] else "")
        yield "", rule["match"]
        if rule["delegatedBy"]:
            yield "Parent", cite(rule["delegatedBy"])


def _outcome(outcome: Document) -> _Rows:
    for position, policy in enumerate(outcome["policies"]):
        how = f"on {policy['target']}" if policy["target"] else "named by a filter"
        lifted = ", lifted by an exception" * policy["excepted"]
        is_object = policy["object"].startswith("RoutePolicy/")
        what = f"{cite(policy | {'field': None})}, {how}{lifted}" if is_object else cite(policy)
        yield "Policies" * (position == 0), f"{policy['layer']}: {what}"
    for number, step in enumerate(outcome["steps"], 1):
        source = f" ({' '.join(filter(None, (step['policy'], step['field'])))})" if step["policy"] else ""
        yield "Steps" * (number == 1), f"{number}. {step['name']}: {step['detail']}{source}"
    if backend := outcome["backend"]:
        ready = backend["readyEndpoints"]
        count = f"{len(ready)} ready{' in the pool' * backend['pooled']}"
        shown = ", ".join(ready[:_SHOWN] + ["..."] * (len(ready) > _SHOWN))
        yield "Backend", f"{_name(backend)}, weight {backend['weight']}, {count}{f': {shown}' * bool(ready)}"
    if sent := outcome["backendRequest"]:
        yield "Would see" if outcome["status"] else "It sees", f"{sent['method']} {sent['path']}"
        yield from (("", f"{name}: {value}") for name, value in sent["headers"].items())
    if cause := outcome["cause"]:
        yield "Cause", cause["message"]
        if cause["fix"]:
            yield "Fix", cause["fix"]
        yield from (("", f"{cite(each)}: {each['message']}") for each in cause["findings"])


def _listed(label: str, entries: list[tuple[str, str]]) -> _Rows:
    if entries:
        yield "", ""
    for position, (what, why) in enumerate(entries[:_SHOWN]):
        yield label * (position == 0), what
        yield "", f"  {why}"
    if len(entries) > _SHOWN:
        yield "", f"and {len(entries) - _SHOWN} more, which -o json lists"
