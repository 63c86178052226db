"""HTTP rules: which requests, and what happens to them."""

import enum
import re
from collections.abc import Iterator

from msgspec.structs import astuple, replace

from isoline.identity import Ref
from isoline.model.matching.matches import Match
from isoline.model.policies.base import NO_POLICIES, Policies, Policy, Role
from isoline.model.policies.cookie_rewrite import CookieRewrite
from isoline.model.record import Origin, Record
from isoline.model.upstreams import Limits, OutlierDetection, Upstream

WHOLE = 1_000_000
"""Shares of traffic are in millionths."""

GROUP = re.compile(r"\$([1-9])")


class Template(Record, frozen=True):
    """A header value with Envoy's variables in it."""

    parts: tuple[str, ...]
    """Plain text and the names of variables in turn, starting with text."""
    except_errors: bool = False
    """The value is one text, and empty for a status of 400 or more."""


HeaderValue = str | Template


class HeaderChanges(Record, frozen=True):
    """Applied in the order remove, set, add. Names are lower-case; a string is plain text."""

    remove: tuple[str, ...] = ()
    set: tuple[tuple[str, HeaderValue], ...] = ()
    add: tuple[tuple[str, HeaderValue], ...] = ()

    def then(self, later: "HeaderChanges") -> "HeaderChanges":
        if NO_CHANGES in (self, later):
            return self if later == NO_CHANGES else later
        replaced = {*later.remove, *(name for name, _ in later.set)}
        return HeaderChanges(
            remove=tuple(dict.fromkeys(self.remove + later.remove)),
            set=tuple(header for header in self.set if header[0] not in replaced) + later.set,
            add=tuple(header for header in self.add if header[0] not in replaced) + later.add,
        )


NO_CHANGES = HeaderChanges()


class PathChange(Record, frozen=True):
    value: str
    whole: bool
    """If false, `value` replaces only the matched segments, and has no trailing slash."""
    verbatim: bool = False
    """`value` replaces the matched characters as they are, so a slash may be doubled or lost."""
    pattern: str = ""
    """With `whole`: a regex that the path must match to be changed. A GROUP in `value` is one of its own."""


WITHOUT_FINAL_SLASH = PathChange("$1", whole=True, pattern="(.+)/")


class Backend(Record, frozen=True):
    upstream: Upstream | None
    """None where the reference is broken: that share of the requests gets an error."""
    weight: int = 1
    request_headers: HeaderChanges = NO_CHANGES
    response_headers: HeaderChanges = NO_CHANGES
    host: str | None = None
    cookies: tuple[CookieRewrite, ...] = ()
    """They override the rule's cookie rewrites, attribute by attribute."""


class Mirror(Record, frozen=True):
    upstream: Upstream
    share: int = WHOLE
    marks_host: bool = False
    """The copy's Host gets `-shadow` added."""
    host: str = ""
    """Replaces the copy's Host."""


LOST_TRIES = ("connect-failure", "refused-stream", "reset")
"""With `idempotent_only`, these conditions are the same as none."""


class Retry(Record, frozen=True):
    """Retries these statuses, requests that were never sent, and for idempotent methods any lost try."""

    attempts: int
    statuses: tuple[int, ...] = ()
    backoff: float | None = None
    conditions: tuple[str, ...] = ()
    """Envoy's `retry_on` conditions, such as `5xx`. If there are any, they replace that default."""
    server_errors: bool = False
    """Without `conditions`: any 5xx is retried too, but it and `statuses` only for idempotent methods."""
    idempotent_only: bool = False
    """With `conditions`: they hold only for idempotent methods. Others are retried only if never sent."""


class Session(Record, frozen=True):
    name: str
    in_cookie: bool
    lifetime: float | None = None
    path: str = "/"
    """The cookie's. Envoy keeps no session for a request outside it."""


class HashSource(enum.Enum):
    HEADER = "header"
    QUERY = "query"
    COOKIE = "cookie"
    """Envoy sets the cookie if a request lacks it."""
    EXISTING_COOKIE = "existing cookie"
    PATH = "path"
    CLIENT_ADDRESS = "client address"


class HashKey(Record, frozen=True):
    source: HashSource
    name: str = ""
    terminal: bool = False


class SchemeChange(enum.Enum):
    NEVER = "never"
    SAFE = "safe"
    ALWAYS = "always"


class InternalRedirects(Record, frozen=True):
    """Envoy follows a backend's redirects itself."""

    limit: int = 1
    statuses: tuple[int, ...] = (302,)
    scheme_change: SchemeChange = SchemeChange.NEVER
    revisits: bool = True
    """Whether a redirect may lead to a rule that has already handled the request."""


class Handling(Record, frozen=True):
    """The rarely used settings of a Forward. They are apart so that most rules share one instance."""

    websockets: bool = True
    idle_timeout: float | None = None
    """None leaves it to the listener, and 0 means none."""
    host_from_header: str | None = None
    hash_keys: tuple[HashKey, ...] = ()
    internal_redirects: InternalRedirects | None = None
    has_default_timeout: bool = False
    has_default_retry_on: bool = False
    """The rule's API filled these in, so an outer layer's policy may replace them."""


class Forward(Record, frozen=True):
    backends: tuple[Backend, ...]
    host: str | None = None
    path: PathChange | None = None
    mirrors: tuple[Mirror, ...] = ()
    timeout: float | None = None
    try_timeout: float | None = None
    retry: Retry | None = None
    session: Session | None = None
    handling: Handling = Handling()

    @property
    def time_limit(self) -> float:
        """The timeout of the whole request, or 0. Envoy's per-try timeout ends at the response's headers."""
        limits = (self.timeout,) if self.retry else (self.timeout, self.try_timeout)
        return min(filter(None, limits), default=0)


class Redirect(Record, frozen=True):
    status: int
    scheme: str | None = None
    host: str | None = None
    port: int | None = None
    """None means the default of `scheme`, or without a scheme the listener's port."""
    path: PathChange | None = None
    as_requested: bool = False
    """Where `host` or `port` is not set, the request's own is kept."""
    drops_query: bool = False
    drops_final_slash: bool = False
    """Only where the request's URL ends with it."""
    url: str | None = None
    """The whole Location, in place of all the above."""


TO_HTTPS = Redirect(301, "https", as_requested=True)


class RouteKind(enum.Enum):
    """Why a host has a route. All but `RULE` are synthetic: no user wrote them."""

    RULE = "rule"
    PREFLIGHT = "preflight"
    LOGIN = "login"
    LISTENER_MISS = "listener-miss"
    """No rule matches, but the request must first pass the listener's filters."""
    WILDCARD_MISS = "wildcard-miss"
    MALFORMED_HOST = "malformed-host"
    MISDIRECTED = "misdirected"
    HIDDEN_DOT_SEGMENT = "hidden-dot-segment"
    NO_UPGRADES = "no-websockets"
    OTHER_SPELLING = "other-spelling"
    NOT_FOUND = "not-found"


class Respond(Record, frozen=True):
    status: int
    body: str = ""
    closed: bool = False
    """The answer of a rule that fails closed, because its protections cannot be built."""
    services: tuple[tuple[Ref, int], ...] = ()
    """The backends of a gRPC rule that fails closed. HTTP rules must still not reach its methods there."""
    kind: RouteKind = RouteKind.RULE

    @property
    def denies(self) -> bool:
        return self.closed or self.status in (401, 403)


def closed_answer(grpc: bool = False) -> Respond:
    """gRPC clients read 503 as UNAVAILABLE."""
    return Respond(503 if grpc else 500, closed=True)


class RuleSettings(Record, frozen=True):
    """What a RoutePolicy sets on a rule without a filter. None leaves a field to other layers."""

    request_headers: HeaderChanges = NO_CHANGES
    response_headers: HeaderChanges = NO_CHANGES
    host: str | None = None
    host_from_header: str | None = None
    timeout: float | None = None
    idle_timeout: float | None = None
    idle_connection: float | None = None
    connect_timeout: float | None = None
    retries: bool = False
    attempts: int | None = None
    try_timeout: float | None = None
    retry_on: tuple[str, ...] | None = None
    retry_statuses: tuple[int, ...] | None = None
    idempotent_only: bool | None = None
    answer: Respond | None = None
    limits: Limits | None = None
    outlier_detection: OutlierDetection | None = None

    def then(self, inner: "RuleSettings") -> "RuleSettings":
        if NO_SETTINGS in (self, inner):
            return self if inner == NO_SETTINGS else inner
        pairs = zip(astuple(self), astuple(inner), strict=True)
        hosts = inner if inner.host or inner.host_from_header else self
        return replace(
            RuleSettings(*(outer if own is None else own for outer, own in pairs)),
            request_headers=self.request_headers.then(inner.request_headers),
            response_headers=self.response_headers.then(inner.response_headers),
            host=hosts.host,
            host_from_header=hosts.host_from_header,
            retries=self.retries or inner.retries,
        )


NO_SETTINGS = RuleSettings()


class Layer(enum.StrEnum):
    """Where a RoutePolicy applies, outermost first."""

    DEFAULT = "default"
    """Not an object of its own, but what a controller's settings stand for."""
    GATEWAY = "Gateway"
    LISTENER_SET = "ListenerSet"
    LISTENER = "listener"
    PARENT_ROUTE = "parent route"
    ROUTE = "route"
    RULE = "rule"
    ANNOTATION = "annotation"
    """Likewise, what an annotation stands for."""
    BACKEND = "backend"


class AppliedPolicy(Record, frozen=True, cache_hash=True):
    """One RoutePolicy at one layer."""

    origin: Origin
    layer: Layer
    target: str = ""
    """What the policy attaches to. Empty where a filter names it."""
    policies: Policies = NO_POLICIES
    settings: RuleSettings = NO_SETTINGS
    closes: bool = False
    """It has a protection that cannot be enforced here."""
    excepted: bool = False
    """One of its exceptions applies, so it does nothing here."""
    rewrites_path: bool = False
    hashes: bool = False
    """These are in the rule's action, and here only for `explain` to name an annotation."""

    @property
    def is_implied(self) -> bool:
        return self.layer in (Layer.DEFAULT, Layer.ANNOTATION)


Rank = tuple[int | str, ...]


class ParentMatch(Record, frozen=True):
    """One match of a parent rule, which delegates to child routes."""

    origin: Origin
    match: Match
    name: str | None = None


class Rule(Record, frozen=True):
    origin: Origin
    match: Match
    action: Forward | Redirect | Respond
    rank: Rank
    """The lowest wins among the rules of one host."""
    name: str | None = None
    request_headers: HeaderChanges = NO_CHANGES
    response_headers: HeaderChanges = NO_CHANGES
    up_to: int = WHOLE
    """Each request draws one number below WHOLE, and matches if it is below this.

    Backends that need different actions become consecutive rules with one match and rising limits.
    """

    policies: Policies = NO_POLICIES
    edge_features: bool = False
    """Compress responses and translate gRPC-Web."""
    within: ParentMatch | None = None
    """Set on a child's rule, which goes directly before its parent's and matches a part of its requests."""
    delegates: bool = False
    """Child routes may take some of this rule's requests."""
    leads_to_protected: bool = False
    """The rule redirects to HTTPS or solves ACME challenges, and is spared an access control for that."""
    applied: tuple[AppliedPolicy, ...] = ()
    """The RoutePolicies that cover the rule, outermost first. Where two set one thing, the later wins."""
    redirect: Redirect | None = None
    """Takes the place of `action` for the paths that its pattern matches."""

    @property
    def namespace(self) -> str:
        """A child's rule counts as its parent's."""
        return (self.within or self).origin.ref.namespace

    @property
    def access_controls(self) -> frozenset[Policy]:
        return self.policies.access_controls

    @property
    def is_listener_miss(self) -> bool:
        return isinstance(self.action, Respond) and self.action.kind is RouteKind.LISTENER_MISS

    @property
    def only_redirects_to_https(self) -> bool:
        action = self.action
        return isinstance(action, Redirect) and action.scheme == "https" and not (action.host or action.path)

    @property
    def is_protected(self) -> bool:
        """Whether other spellings of the rule's path are refused, since they would bypass the rule."""
        if isinstance(self.action, Respond) and self.action.denies:
            return True
        if self.delegates or self.leads_to_protected:
            return True
        return bool(self.policies) and any(each.role is Role.ACCESS_CONTROL for each in self.policies)

    @property
    def blocks_fallthrough(self) -> bool:
        """Whether the rule's requests must never reach a broader rule."""
        return self.is_protected or isinstance(self.action, Respond)

    def services(self, with_idle: bool = True) -> Iterator[tuple[Ref, int]]:
        """The Service ports that the rule forwards to. An idle one has a weight of 0."""
        if isinstance(self.action, Respond):
            yield from self.action.services
        for backend in self.action.backends if isinstance(self.action, Forward) else ():
            if (upstream := backend.upstream) and (with_idle or backend.weight):
                shares = (each for each in upstream.blend if with_idle or each.weight)
                members = [share.upstream for share in shares if share.upstream] or [upstream]
                yield from ((each.service, each.port) for each in members)

    def upstreams(self) -> Iterator[Upstream]:
        if isinstance(self.action, Forward):
            yield from (backend.upstream for backend in self.action.backends if backend.upstream)
            yield from (mirror.upstream for mirror in self.action.mirrors)
        for policy in self.policies:
            yield from policy.upstreams()
