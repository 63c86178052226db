"""Spares wildcards the filters that only exact hosts use.

A request for a wildcard starts with no route. So does one whose Host has a capital letter, and that one may
reach any rule. Both therefore meet all the Gateway's filters, unless the connection manager first tests the
Host's case. It can then give the wildcards a list of their own, but the test slows every request.

So a chain has an alias that tests, and new connections get the alias where it saves more than it costs.
Both give the same answers, and both always exist, so the choice drains no connection.
"""

from collections.abc import Iterator, Mapping

from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.gateways import HostKey, PortKey
from isoline.model.matching.hostnames import is_wildcard
from isoline.render.filters.filter_list import ALL, OF_WILDCARDS, list_of
from isoline.render.output import Part

_WORTH_THE_TEST = 6
"""The test costs a request as much as about four idle filters."""

_Usage = tuple[Ref, tuple[str, ...]]
"""A Gateway, and the filters of one of its hosts. Most hosts have the same."""


def ports_with_idle_filters(graph: Graph, parts: Table[HostKey, Part]) -> Table[PortKey, bool]:
    """The ports with a wildcard that forwards, where the Gateway has many filters that no wildcard uses."""
    usages = graph.map(graph.group(parts, _usage), lambda *_: True)
    gateways = graph.map(graph.group(usages, lambda usage, _: [usage]), _has_many_idle)
    return graph.map(graph.group(parts, _forwarding_wildcard), lambda port, _: gateways.get(port.gateway))


def _usage(key: HostKey, part: Part) -> Iterator[tuple[_Usage, bool]]:
    if filters := tuple(filter(list_of, part.clusters)):
        yield (key.port.gateway, filters), True


def _has_many_idle(_: Ref, usages: Mapping[_Usage, tuple[str, ...]]) -> bool | None:
    lists = [list_of(each) for each in set().union(*usages.values())]
    return lists.count(ALL) - lists.count(OF_WILDCARDS) >= _WORTH_THE_TEST or None


def _forwarding_wildcard(key: HostKey, part: Part) -> list[tuple[PortKey, bool]]:
    return [(key.port, True)] if part.users and is_wildcard(key.hostname) else []
