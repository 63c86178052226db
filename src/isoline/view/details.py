"""What the page shows of the chosen box alone: its file and line, and a route's rules."""

from collections.abc import Iterator, Sequence
from itertools import chain

from isoline.analyze.documents import Document, Sources
from isoline.analyze.simulate.matching import describe_match
from isoline.model.gateways import Stream
from isoline.model.record import Origin
from isoline.model.rules import Backend, Forward, Redirect, Respond, Rule
from isoline.model.upstreams import Share
from isoline.view.topology import Node, RouteNode, Topology

_MAX_RULES = 200


def details(topology: Topology, id_: str, sources: Sources) -> Document | None:
    backends = (each for route in topology.routes for each in route.backends)
    nodes: Iterator[Node] = chain(topology.gateways.values(), topology.listeners, topology.routes, backends)
    if (node := next((each for each in nodes if each.id == id_), None)) is None:
        return None
    of_hosts = node.rules if isinstance(node, RouteNode) else ()
    rules = list(dict.fromkeys(rule for each in of_hosts for rule in _described(each)))
    return sources.origin(Origin(node.ref, node.spec_field)) | {
        "id": id_,
        "ruleCount": len(rules),
        "rules": [
            sources.origin(origin) | {"match": match, "action": action}
            for origin, match, action in rules[:_MAX_RULES]
        ],
    }


def _described(rules: tuple[Rule, ...] | Stream) -> Iterator[tuple[Origin, str, str]]:
    if isinstance(rules, Stream):
        yield rules.origin, "any connection", _shares(rules.shares)
        return
    for rule in rules:
        match rule.action:
            case Forward(backends):
                yield rule.origin, describe_match(rule.match), _shares(backends)
            case Redirect(status, scheme, host):
                yield (
                    rule.origin,
                    describe_match(rule.match),
                    f"{status} to {host or scheme or 'another URL'}",
                )
            case Respond(status):
                yield rule.origin, describe_match(rule.match), f"{status} from the proxy"


def _shares(backends: Sequence[Backend | Share]) -> str:
    total = sum(each.weight for each in backends) or 1
    return ", ".join(
        (each.upstream.label if each.upstream else "a broken backend")
        + f" ({each.weight / total:.0%})" * (len(backends) > 1)
        for each in backends
    )
