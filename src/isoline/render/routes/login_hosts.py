"""Finds the hosts whose requests may carry a login's cookies.

A browser sends them to every path and port of the name that it logged in at.
"""

from collections.abc import Iterator

from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.gateways import Host, HostKey, PortKey
from isoline.model.matching.hostnames import broader, is_wildcard
from isoline.model.policies.login import Login

_Name = tuple[Ref, str]
"""A Gateway and a hostname."""


def hosts_with_login_cookies(graph: Graph, hosts: Table[HostKey, Host]) -> Table[HostKey, bool]:
    """A table of its own, so that a new login renders only the hosts whose answer changes."""
    logins = graph.map(hosts, _has_login)
    ports, narrower = graph.group(logins, _by_name), graph.group(logins, _by_wildcard)
    gateways = graph.map(graph.group(logins, lambda key, _: [(key.port.gateway, True)]), lambda *_: True)

    def falls_through(key: HostKey) -> bool:
        return (host := hosts.get(key)) is None or host.falls_through

    def gets_cookies(key: HostKey, _: Host) -> bool | None:
        gateway, name = key.port.gateway, key.hostname
        if not gateways.get(gateway):  # Saves recording the other reads for each host.
            return None
        if ports.get((gateway, name)) or (is_wildcard(name) and narrower.get((gateway, name))):
            return True
        of_wildcards = (port for each in broader(name) for port in ports.members((gateway, each)))
        return any(falls_through(HostKey(port, name)) for port in of_wildcards) or None

    return graph.map(hosts, gets_cookies)


def _has_login(_: HostKey, host: Host) -> bool | None:
    return any(rule.policies.of(Login) for rule in host.rules if rule.policies) or None


def _by_name(key: HostKey, _: bool) -> Iterator[tuple[_Name, PortKey]]:
    yield (key.port.gateway, key.hostname), key.port


def _by_wildcard(key: HostKey, _: bool) -> Iterator[tuple[_Name, bool]]:
    return (((key.port.gateway, each), True) for each in broader(key.hostname))
