"""Hostnames: exact, `*.suffix` (one or more labels), or `*` for all."""

import ipaddress
import re
from collections.abc import Iterator

ANY_HOST = "*"
DEFAULT_PORTS = {"http": 80, "https": 443, "tls": 443}


def is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def one_label_regex(wildcard: str) -> str:
    """For a Host header that has exactly one label in place of the `*`."""
    return rf"(?i)[^.]+{re.escape(wildcard[1:])}(?::[0-9]*)?"


def is_wildcard(hostname: str) -> bool:
    return hostname.startswith("*")


def broader(hostname: str) -> Iterator[str]:
    """Every wildcard that covers `hostname`, narrowest first."""
    if hostname == ANY_HOST:
        return
    rest = hostname.removeprefix("*.")
    while "." in rest:
        rest = rest.partition(".")[2]
        yield f"*.{rest}"
    yield ANY_HOST


def covers(outer: str, inner: str) -> bool:
    return outer == inner or (is_wildcard(outer) and inner.endswith(outer[1:]))


def intersection(one: str, other: str) -> str | None:
    if covers(one, other):
        return other
    return one if covers(other, one) else None


def specificity(hostname: str) -> int:
    """Of two hostnames that match one request, the more specific has the larger value."""
    return len(hostname) + (0 if is_wildcard(hostname) else 1)
