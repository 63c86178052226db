"""The status of Contour's kinds. We never read it: these records give our CRDs their schema."""

from typing import Annotated

from isoline.api.schema.declarations import Length, OneOf, Range, Record, Unique


class Detail(Record, frozen=True, kw_only=True):
    """One thing that is wrong."""

    type: Annotated[str, Length(0, 316)]
    """What it is about."""
    status: Annotated[str, OneOf("True", "False", "Unknown")]
    """Whether it holds."""
    reason: Annotated[str, Length(1, 1024)]
    """The cause, for programs."""
    message: Annotated[str, Length(0, 32768)]
    """The cause, for people."""


class Condition(Detail, frozen=True, kw_only=True):
    """One aspect of the object's state."""

    last_transition_time: str
    """When its status last changed."""
    observed_generation: Annotated[int, Range(0, 2**53)] = 0
    """The generation that it is about."""


class DetailedCondition(Condition, frozen=True, kw_only=True):
    """A condition with errors and warnings. isoline writes the type Valid."""

    errors: tuple[Detail, ...] = ()
    """What makes the object invalid."""
    warnings: tuple[Detail, ...] = ()
    """Problems that do not make the object invalid."""


class Status(Record, frozen=True, kw_only=True):
    """The state of the object, as controllers report it."""

    conditions: Annotated[tuple[DetailedCondition, ...], Unique("type")] = ()
    """One for each type."""


class PortStatus(Record, frozen=True, kw_only=True):
    """A port of the load balancer."""

    port: int
    """Its number."""
    protocol: str
    """TCP, UDP or SCTP."""
    error: Annotated[str, Length(0, 316)] = ""
    """What is wrong with it."""


class Address(Record, frozen=True, kw_only=True):
    """An address of the load balancer."""

    ip: str = ""
    """An IP address."""
    hostname: str = ""
    """A DNS name."""
    ip_mode: str = ""
    """As in a Service's status."""
    ports: tuple[PortStatus, ...] = ()
    """As in a Service's status."""


class LoadBalancer(Record, frozen=True, kw_only=True):
    """Where clients reach Envoy."""

    ingress: tuple[Address, ...] = ()
    """What DNS records should point at."""


class ProxyStatus(Status, frozen=True, kw_only=True):
    """Whether the HTTPProxy is served, and where."""

    current_status: str = ""
    """valid, invalid or orphaned. An invalid one may still be served in part."""
    description: str = ""
    """The same in a sentence."""
    load_balancer: LoadBalancer | None = None
