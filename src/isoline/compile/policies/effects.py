"""What the filters of a rule or a backend add up to."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.compile.claims import AttachedPolicy, Section
from isoline.model.policies.authorization import MAX_AUTHORIZATIONS, Authorization
from isoline.model.policies.base import NO_POLICIES, Policies
from isoline.model.policies.external_processing import MAX_PROCESSORS, ExternalProcessing
from isoline.model.policies.grpc_web import GrpcWeb
from isoline.model.policies.transcoding import Transcoding
from isoline.model.record import Record
from isoline.model.rules import (
    NO_CHANGES,
    AppliedPolicy,
    HashKey,
    HeaderChanges,
    Layer,
    Mirror,
    PathChange,
    Redirect,
    Respond,
)
from isoline.model.upstreams import HealthCheck

_MAX_SERVERS = MAX_AUTHORIZATIONS - 1  # One slot is kept for the host's server.


class Effects(Record, frozen=True):
    request_headers: HeaderChanges = NO_CHANGES
    response_headers: HeaderChanges = NO_CHANGES
    host: str | None = None
    path: PathChange | None = None
    answer: Redirect | Respond | None = None
    mirrors: tuple[Mirror, ...] = ()
    closed: bool = False
    """A filter that may be a protection cannot be built, so the rule fails closed."""
    policies: Policies = NO_POLICIES
    tuning: tuple[tuple[str, object], ...] = ()
    """Fields of `Tuning` to set on each upstream. Where a field is repeated, the last value counts."""
    hash_keys: tuple[HashKey, ...] = ()
    reflection: bool = False
    children: RouteNamespaces | None = None
    """The namespaces whose routes may attach to the rule as children."""
    edge_features: bool = False
    websockets: bool = True
    applied: tuple[AppliedPolicy, ...] = ()
    backend_protocol: str | None = None

    @property
    def partial_redirect(self) -> Redirect | None:
        """The answer, if it is only for paths that a regex matches. Others would redirect to themselves."""
        answer = self.answer
        return answer if isinstance(answer, Redirect) and answer.path and answer.path.pattern else None

    @property
    def needs_grpc(self) -> bool:
        check = dict(self.tuning).get("health_check")
        if isinstance(check, HealthCheck) and check.grpc_service is not None:
            return True
        return bool(self.reflection or self.policies.of(GrpcWeb) or self.policies.of(Transcoding))

    def then(self, later: "Effects") -> "Effects":
        if later is NO_EFFECTS:
            return self
        return Effects(
            self.request_headers.then(later.request_headers),
            self.response_headers.then(later.response_headers),
            later.host or self.host,
            later.path or self.path,
            self.answer or later.answer,
            self.mirrors + later.mirrors,
            self.closed or later.closed,
            self.policies.then(later.policies),
            self.tuning + later.tuning,
            later.hash_keys or self.hash_keys,
            self.reflection or later.reflection,
            later.children or self.children,
            self.edge_features or later.edge_features,
            self.websockets and later.websockets,
            self.applied + later.applied,
            later.backend_protocol or self.backend_protocol,
        )

    def at(self, layer: Layer) -> "Effects":
        """With its policies listed under another layer."""
        return replace(self, applied=tuple(replace(each, layer=layer) for each in self.applied))


NO_EFFECTS = Effects()


class RulePolicy(Record, frozen=True):
    """A RoutePolicy that is attached to a route, or to one of its rules."""

    attached: AttachedPolicy
    effects: Effects
    section: str | None
    protects: bool


def under_policies(policies: Sequence[RulePolicy], sections: Iterable[Section], own: Effects) -> Effects:
    """A rule's own effects, inside those of the policies that cover it. `sections` are what it lies in."""
    outer, sections = NO_EFFECTS, list(sections)
    for policy in policies:
        applied = policy.attached.on(sections)
        outer = _inside(
            outer, replace(NO_EFFECTS if applied.excepted else policy.effects, applied=(applied,))
        )
    return _inside(outer, own)


def _inside(outer: Effects, inner: Effects) -> Effects:
    """Among filters the first answer counts, but among layers the innermost."""
    return (replace(outer, answer=None) if inner.answer else outer).then(inner)


def incompatibility(policies: Policies, path: PathChange | None) -> str | None:
    """Why these policies and this path rewrite cannot apply to one request, if they cannot."""
    if not policies:
        return None
    checks = policies.of(Authorization)
    if len(checks) > _MAX_SERVERS:
        return f"a request can meet at most {_MAX_SERVERS} ExternalAuth filters or authorization policies"
    if any(each.context for each in checks[:-1]):
        return "only the last authorization that a request meets can have a context"
    if any(each.context and each.withheld_headers for each in checks):
        return "an authorization cannot have a context where the parent removes or sets a request header"
    if any(each.context and each.fixed_headers for each in checks):
        return "an authorization cannot have a context where the parent's rate limit counts by a header"
    if len(policies.of(ExternalProcessing)) > MAX_PROCESSORS:
        return f"a request can meet at most {MAX_PROCESSORS} external processors"
    if path and policies.of(Transcoding):
        return "a request cannot be transcoded and have its path rewritten"
    return None
