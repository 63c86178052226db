"""Names, references and settings that several Gateway API kinds use."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Protocol

from isoline.api.schema.declarations import (
    AttachesTo,
    FrozenMap,
    Length,
    OneOf,
    Pattern,
    Range,
    Record,
    RefersTo,
    Rule,
    Violation,
    repeats,
)
from isoline.api.schema.duration import parse_duration
from isoline.api.schema.names import SUBDOMAIN, WILDCARD_DNS_NAME, DNSLabel, DNSName, PortNumber, ip_version
from isoline.identity import Ref

GROUP = "gateway.networking.k8s.io"
EXPERIMENTAL_GROUP = "gateway.networking.x-k8s.io"


def _check_not_address(hostname: str) -> Iterator[Violation]:
    if hostname[-1].isdigit() and ip_version(hostname):
        yield (), "must be a DNS name, not an IP address"


Group = Annotated[
    str, Length(0, 253), Pattern(f"(?:{SUBDOMAIN})?", "an API group without a version, or empty for the core")
]
Kind = Annotated[
    str,
    Length(1, 63),
    Pattern(r"[a-zA-Z](?:[-a-zA-Z0-9]*[a-zA-Z0-9])?", "the name of a kind, such as Service"),
]
ObjectName = Annotated[str, Length(1, 253)]
ReferencedName = Annotated[ObjectName, RefersTo(whole_record=True)]
SectionName = DNSName
PreciseHostname = DNSName
Hostname = Annotated[str, Length(1, 253), WILDCARD_DNS_NAME, Rule(_check_not_address)]
Duration = Annotated[
    str,
    Pattern(r"(?:[0-9]{1,5}(?:h|ms|m|s)){1,4}", "a duration in whole h, m, s or ms, such as 30s or 1m30s"),
]
HeaderName = Annotated[
    str,
    Length(1, 256),
    Pattern(r"[A-Za-z0-9!#$%&'*+\-.^_`|~]+", "an HTTP token: letters, digits and !#$%&'*+-.^_`|~"),
]
URL_PATH = Pattern(
    r"(?:[-A-Za-z0-9/._~!$&'()*+,;=:@]|%[0-9a-fA-F]{2})+",
    "a URL path of letters, digits, -/._~!$&'()*+,;=:@ and %XX escapes",
)
GatewayDefaultScope = Annotated[str, OneOf("All", "None")]
Options = Annotated[FrozenMap[Annotated[str, Length(0, 4096)]], Length(0, 16)]


def seconds(duration: str | None) -> float | None:
    """The length of a duration field, or `None` if it is absent or malformed."""
    try:
        return None if duration is None else parse_duration(duration)
    except ValueError:
        return None


class LocalObjectReference(Record, frozen=True, kw_only=True):
    group: Group
    kind: Kind
    name: ReferencedName


class ObjectReference(LocalObjectReference, frozen=True, kw_only=True):
    namespace: DNSLabel | None = None

    def target(self, source: Ref) -> Ref:
        """The object that this names, when it is written in `source`."""
        return Ref(self.kind, self.namespace or source.namespace, self.name)


class SecretObjectReference(ObjectReference, frozen=True, kw_only=True):
    group: Group = ""
    kind: Kind = "Secret"


class BackendObjectReference(ObjectReference, frozen=True, kw_only=True):
    group: Group = ""
    kind: Kind = "Service"
    port: PortNumber | None = None

    def check(self) -> Iterator[Violation]:
        if self.port is None and self.group == "" and self.kind == "Service":
            yield ("port",), "is required for a Service"


class BackendRef(BackendObjectReference, frozen=True, kw_only=True):
    weight: Annotated[int, Range(0, 1_000_000)] = 1


class ParentGatewayReference(ObjectReference, frozen=True, kw_only=True):
    group: Group = GROUP
    kind: Kind = "Gateway"


class ParentReference(ParentGatewayReference, frozen=True, kw_only=True):
    section_name: SectionName | None = None
    port: PortNumber | None = None

    read_despite_errors = frozenset({"kind", "namespace", "sectionName", "port"})


def _check_parents(parents: Sequence[ParentReference]) -> Iterator[Violation]:
    if len(parents) < 2:
        return
    for position, first in repeats(parents):
        yield (position,), f"must differ from parentRefs[{first}] in its parent, sectionName or port"
    for position, first in repeats((ref.group, ref.kind, ref.namespace, ref.name) for ref in parents):
        this, other = parents[position], parents[first]
        if (bool(this.section_name), bool(this.port)) != (bool(other.section_name), bool(other.port)):
            yield (
                (position,),
                f"has the same parent as parentRefs[{first}], so both must set sectionName, port or the two",
            )


class CommonRouteSpec(Record, frozen=True, kw_only=True):
    parent_refs: Annotated[
        tuple[ParentReference, ...], Length(0, 32), Rule(_check_parents), AttachesTo()
    ] = ()
    use_default_gateways: GatewayDefaultScope | None = None

    read_despite_errors = frozenset({"parentRefs", "hostnames", "rules"})


class _Named(Protocol):
    @property
    def name(self) -> str | None: ...


class _Matching(Protocol):
    @property
    def matches(self) -> Sequence[object]: ...


def check_rule_names(rules: Sequence[_Named]) -> Iterator[Violation]:
    for position, first in repeats(rule.name for rule in rules):
        yield (position, "name"), f"must be unique, but rules[{first}] has the same"


def check_match_count(rules: Sequence[_Matching]) -> Iterator[Violation]:
    if (count := sum(len(rule.matches) for rule in rules)) > 128:
        yield (), f"must have at most 128 matches in all, not {count}"


class CookieLifetime(Record, frozen=True, kw_only=True):
    lifetime_type: Annotated[str, OneOf("Permanent", "Session")] = "Session"


class CookieConfig(CookieLifetime, frozen=True, kw_only=True):
    name: HeaderName | None = None
    path: Annotated[str, Length(0, 1024)] = "/"


class HeaderConfig(Record, frozen=True, kw_only=True):
    name: HeaderName


class SessionPersistence(Record, frozen=True, kw_only=True):
    """v1.7 demands `cookie` or `header`. We cannot, since objects stored under older CRDs have neither."""

    absolute_timeout: Duration | None = None
    type: Annotated[str, OneOf("Cookie", "Header")] = "Cookie"
    cookie: CookieConfig | None = None
    header: HeaderConfig | None = None
    session_name: Annotated[str, Length(0, 128)] | None = None
    """Only in CRDs older than Gateway API 1.7."""
    cookie_config: CookieLifetime | None = None
    """Only in CRDs older than Gateway API 1.7."""
    idle_timeout: Duration | None = None
    """Only in CRDs older than Gateway API 1.6."""

    @property
    def is_permanent(self) -> bool:
        cookie = self.cookie or self.cookie_config
        return cookie is not None and cookie.lifetime_type == "Permanent"

    def check(self) -> Iterator[Violation]:
        for key, settings, type_ in (
            ("cookie", self.cookie, "Cookie"),
            ("cookieConfig", self.cookie_config, "Cookie"),
            ("header", self.header, "Header"),
        ):
            if settings is not None and self.type != type_:
                yield (key,), f"is allowed only when type is {type_}"
        if self.is_permanent and self.absolute_timeout is None:
            yield ("absoluteTimeout",), "is required when the cookie's lifetimeType is Permanent"
