"""`isoline status`. It often runs in the controller's container, so it imports little."""

import http.client
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any
from urllib.parse import urlencode

import click

from isoline.cli import options
from isoline.cli.main import InputError
from isoline.identity import UI_PORT
from isoline.local.output.terminal import few, printable

Document = dict[str, Any]

_SHOWN = 20
_TIMEOUT_SECONDS = 60
_WIDEST_COLUMN = 60
_COLOURS = {
    **dict.fromkeys(("error", "refusing"), "red"),
    **dict.fromkeys(("warning", "lagging", "disconnected"), "yellow"),
    **dict.fromkeys(("ok", "current"), "green"),
}
_HOW = """Start `isoline run --ui`, or ask a cluster's controller:
  kubectl --namespace isoline-system exec deploy/isoline -- isoline status"""


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@click.option(
    "--port",
    metavar="N",
    type=click.IntRange(1, 65535),
    default=UI_PORT,
    show_default=True,
    help="The live view's port on 127.0.0.1.",
)
@options.output()
def status(words: tuple[str, ...], port: int, output: str) -> None:
    """Show what a running isoline serves, problems first.

    It asks the controller, or `isoline run --ui`, on this machine. Each WORD narrows it down to what has
    that in a name, a hostname, a path or a status. Exits with 1 if it finds errors.

    \b
    In a cluster:
      kubectl --namespace isoline-system exec deploy/isoline -- isoline status
    """
    overview = _ask(port, " ".join(words), _SHOWN if output == "text" else 0)
    click.echo(json.dumps(overview, indent=2) if output == "json" else "\n".join(_lines(overview)))
    sys.exit(any(each["severity"] == "error" for each in overview["problems"]))


def _ask(port: int, search: str, limit: int) -> Document:
    where = f"127.0.0.1:{port}"
    query = urlencode({"search": search, "limit": limit}, errors="replace")
    try:
        with closing(http.client.HTTPConnection(where, timeout=_TIMEOUT_SECONDS)) as connection:
            connection.request("GET", f"/api/overview?{query}")
            response = connection.getresponse()
            body = response.read().decode(errors="replace")
        if response.status == 503:
            raise InputError(printable(body[:200]))
        overview = json.loads(body)
    except OSError as error:
        raise InputError(f"nothing answers on {where}: {error.strerror or error}. {_HOW}") from None
    except (http.client.HTTPException, ValueError):
        overview = None
    if not isinstance(overview, dict) or not {"source", "summary", "problems"} <= overview.keys():
        raise InputError(f"what answers on {where} is not isoline's live view. {_HOW}")
    return overview


def _lines(overview: Document) -> Iterator[str]:
    yield click.style(printable(overview["source"]), bold=True)
    for name, counts in overview["summary"].items():
        tally = ", ".join(
            _coloured(kind, f"{count} {kind}{'s' * (name == 'problems' and count > 1)}")
            for kind, count in counts.items()
            if count
        )
        yield f"  {name.capitalize():<10}{tally or 'none'}"
    backends = {each["id"]: each for each in overview["backends"]}
    more = {name: found - len(overview[name]) for name, found in overview["found"].items()}
    yield from _section("Problems", [*map(_problem, overview["problems"])], more["problems"])
    yield from _section("Gateways", list(_gateways(overview)), more["gateways"] + more["listeners"])
    yield from _section("Proxies", [*map(_proxy, overview["proxies"])], more["proxies"])
    yield from _section("Routes", [_route(each, backends) for each in overview["routes"]], more["routes"])


def _section(title: str, rows: Sequence[Sequence[str]], more: int) -> Iterator[str]:
    """Each row starts with a status."""
    if not rows:
        return
    yield ""
    yield click.style(title, bold=True)
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
    for row in cells:
        first, *rest = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(["", _coloured(row[0], first), *rest]).rstrip()
    if more:
        yield f"  and {more} more: add a WORD to search, or use -o json"


def _coloured(kind: str, text: str) -> str:
    return click.style(text, fg=_COLOURS.get(kind))


def _problem(problem: Document) -> list[str]:
    place = ":".join(str(problem[key]) for key in ("file", "line") if problem[key])
    parts = (place, problem["object"], problem["field"], problem["message"])
    return [problem["severity"], ": ".join(filter(None, parts))]


def _gateways(overview: Document) -> Iterator[list[str]]:
    for gateway in overview["gateways"]:
        yield [gateway["status"], gateway["object"], ", ".join(gateway["addresses"]), ""]
        for each in overview["listeners"]:
            if each["gateway"] == gateway["id"]:
                socket = f"{each['protocol']} {each['hostname'] or '*'}:{each['port']}"
                routes = f"{each['routes']} route{'s' * (each['routes'] != 1)}"
                yield [each["status"], f"  listener {each['name']}", socket, routes]


def _proxy(proxy: Document) -> list[str]:
    return [proxy["state"], proxy["name"], proxy["gateway"], proxy["detail"]]


def _route(route: Document, backends: dict[str, Document]) -> list[str]:
    targets = [_backend(backends[each]) for each in route["backends"]]
    return [route["status"], route["object"], few(route["hostnames"]), few(targets)]


def _backend(backend: Document) -> str:
    state = "missing" if backend["port"] is None else f"{backend['readyEndpoints']} ready"
    return f"{backend['id'].removeprefix('Service/')} ({state})"
