"""The names that clients dial, and the names of the destinations that their rules lead to."""

import re

from isoline.api.kubernetes.core import Service
from isoline.api.schema.names import LABEL, SUBDOMAIN
from isoline.identity import Ref

# Destinations with no endpoints. A client's error shows the name, so each name says why calls fail.
NOT_A_SERVICE = "isoline.dev/target-is-not-NAME.NAMESPACE:PORT"
NO_BACKEND = "isoline.dev/rule-has-no-usable-backend"
CLOSED = "isoline.dev/rule-needs-a-proxy"

_PORT = "([0-9]{1,5})"
_TARGET = re.compile(rf"({LABEL})(?:\.({LABEL})(?:\.svc(?:\.{SUBDOMAIN}\.?)?)?)?:{_PORT}")
_DESTINATION = re.compile(f"({LABEL})/({LABEL})/{_PORT}")


def read_target(target: str, client_namespace: str) -> tuple[Ref, int] | None:
    """A Service and its port, from any name that cluster DNS has for it, under any cluster domain."""
    found = _TARGET.fullmatch(target.lower())
    if found is None or not (found[2] or client_namespace):
        return None
    return Ref(Service.kind, found[2] or client_namespace, found[1]), int(found[3])


def destination(service: Ref, port: int) -> str:
    return f"{service.namespace}/{service.name}/{port}"


def read_destination(name: str) -> tuple[Ref, int] | None:
    found = _DESTINATION.fullmatch(name)
    return (Ref(Service.kind, found[1], found[2]), int(found[3])) if found else None
