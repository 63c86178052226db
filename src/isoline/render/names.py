"""Names of xDS resources. Each comes from an identity, never from a position."""

import functools

from isoline.identity import Ref
from isoline.model.gateways import HostKey, PortKey


@functools.lru_cache(maxsize=1024)  # Every host of a port holds this name.
def listener_name(port: PortKey) -> str:
    return f"{port.transport.lower()}-{port.number}"


def host_name(key: HostKey) -> str:
    """Names a host's routing scope, or a stream's TCP proxy filter."""
    return f"{listener_name(key.port)}/{key.hostname}"


def secret_name(secret: Ref) -> str:
    return f"{secret.namespace}/{secret.name}"


def is_host_secret(secret: str) -> bool:
    """Whether the secret is named after a hostname, as those of the shared filter chain are."""
    return "/" not in secret


def stat_name(text: str) -> str:
    """Envoy splits statistics at dots."""
    return text.replace(".", "_")
