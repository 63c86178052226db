"""Other products' policies that can protect a Gateway or a route. Only their targets are read."""

from typing import Annotated, ClassVar

from isoline.api.gateway.gateway import RouteNamespaces
from isoline.api.gateway.shared import GROUP
from isoline.api.kubernetes.core import LabelSelector
from isoline.api.schema.declarations import AttachesTo, Length, Record, RefersTo
from isoline.api.schema.resource import Resource

_ENVOY_GATEWAY = "gateway.envoyproxy.io"


class Target(Record, frozen=True, kw_only=True):
    group: str = GROUP
    kind: str
    name: Annotated[str, Length(1), RefersTo(whole_record=True)]
    namespace: str | None = None
    section_name: str | None = None


class TargetSelector(LabelSelector, frozen=True, kw_only=True):
    group: str = GROUP
    kind: str
    namespaces: RouteNamespaces = RouteNamespaces()


class Targets(Record, frozen=True, kw_only=True):
    """Any other field of `spec` is unknown to this record, so it shows up in the object's `problems`."""

    target_ref: Annotated[Target, AttachesTo()] | None = None
    target_refs: Annotated[tuple[Target, ...], AttachesTo()] = ()
    target_selectors: tuple[TargetSelector, ...] = ()

    read_despite_errors = frozenset({"targetRef", "targetRefs", "targetSelectors"})


class ForeignPolicy(Resource, frozen=True, kw_only=True):
    harmless: ClassVar[frozenset[str]] = frozenset()
    """The fields of `spec` that never deny a request."""

    spec: Targets

    @property
    def protections(self) -> list[str]:
        """The fields of `spec` that may refuse a request."""
        fields = {
            str(each.field[1]) for each in self.problems if each.field[:1] == ("spec",) and each.field[1:]
        }
        return sorted(fields - self.harmless - Targets.read_despite_errors)


class SecurityPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = _ENVOY_GATEWAY
    versions = ("v1alpha1",)
    plural = "securitypolicies"
    harmless = frozenset({"cors", "mergeType"})


class EnvoyExtensionPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = _ENVOY_GATEWAY
    versions = ("v1alpha1",)
    plural = "envoyextensionpolicies"
    harmless = frozenset({"mergeType"})


class _Unread(Record, frozen=True, kw_only=True):
    pass


class _ClientHeaders(Record, frozen=True, kw_only=True):
    early_request_headers: _Unread | None = None


class _ClientTraffic(Targets, frozen=True, kw_only=True):
    tls: _Unread | None = None
    headers: _ClientHeaders | None = None


class ClientTrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = _ENVOY_GATEWAY
    versions = ("v1alpha1",)
    plural = "clienttrafficpolicies"

    spec: _ClientTraffic

    @property
    def protections(self) -> list[str]:
        found = set()
        for each in self.problems:
            match each.field:
                case ("spec", "tls", "clientValidation"):
                    found.add("tls.clientValidation")
                case ("spec", "headers", "earlyRequestHeaders", key) if key not in ("add", "addIfAbsent"):
                    found.add(f"headers.earlyRequestHeaders.{key}")
        return sorted(found)


class BackendTrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = _ENVOY_GATEWAY
    versions = ("v1alpha1",)
    plural = "backendtrafficpolicies"

    @property
    def protections(self) -> list[str]:
        return [each for each in super().protections if each in ("rateLimit", "requestBuffer")]


class AuthorizationPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = "security.istio.io"
    versions = ("v1", "v1beta1")
    plural = "authorizationpolicies"

    @property
    def protections(self) -> list[str]:
        return super().protections or ["action"]  # The default allows only what `rules` lists.


class AuthPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = "kuadrant.io"
    versions = ("v1", "v1beta3", "v1beta2")
    plural = "authpolicies"


class RateLimitPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = "kuadrant.io"
    versions = ("v1", "v1beta3", "v1beta2")
    plural = "ratelimitpolicies"


class TrafficPolicy(ForeignPolicy, frozen=True, kw_only=True):
    group = "gateway.kgateway.dev"
    versions = ("v1alpha1",)
    plural = "trafficpolicies"
    harmless = frozenset({"autoHostRewrite", "compression", "cors", "retry", "timeouts", "urlRewrite"})


FOREIGN_POLICIES: tuple[type[ForeignPolicy], ...] = (
    SecurityPolicy,
    EnvoyExtensionPolicy,
    ClientTrafficPolicy,
    BackendTrafficPolicy,
    AuthorizationPolicy,
    AuthPolicy,
    RateLimitPolicy,
    TrafficPolicy,
)
