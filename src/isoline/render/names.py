"""Names of xDS resources and routes. A resource's comes from an identity, never from a position."""

import functools

from isoline.identity import Ref, format_field
from isoline.model.gateways import HostKey, PortKey
from isoline.model.rules import Rule

COPY = "copy of "
QUIC_SECRET = "quic:"
SCOPE_ANCHOR = "scopes"
"""The listener that subscribes to scopes. It is sent first, so route tables' statistics get its name."""


@functools.lru_cache(maxsize=1024)  # Every host of a port holds this name.
def listener_name(port: PortKey) -> str:
    return f"{port.transport.lower()}-{port.number}"


def quic_listener_name(port: PortKey) -> str:
    return f"quic-{port.number}"


def is_quic(listener: str) -> bool:
    return listener.startswith("quic-")


def routed_as(listener: str) -> str:
    """The listener whose route tables this one uses."""
    return listener.replace("quic-", "tcp-", 1)


def host_name(key: HostKey) -> str:
    """Names a host's routing scope, or a stream's TCP proxy filter."""
    return f"{listener_name(key.port)}/{key.hostname}"


def copy_name(key: HostKey) -> str:
    """For the copy of a wildcard's rules that narrower wildcards share."""
    return f"{COPY}{host_name(key)}"


def copied_host(name: str) -> tuple[str, str]:
    """The listener and the hostname in a copy's name."""
    listener, _, hostname = name.removeprefix(COPY).partition("/")
    return listener, hostname


def route_name(rule: Rule) -> str:
    return f"{rule.origin.ref}/{rule.name or format_field(rule.origin.field[1:3])}"


def secret_name(secret: Ref) -> str:
    return f"{secret.namespace}/{secret.name}"


def stat_name(text: str) -> str:
    """Envoy splits statistics at dots."""
    return text.replace(".", "_")
