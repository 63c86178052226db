"""The errors that an object has whatever else the cluster holds. The webhook refuses only for these."""

import dataclasses
from collections.abc import Mapping

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.isoline.route_policy import RoutePolicy
from isoline.api.schema.resource import ProblemKind, Resource
from isoline.compile.compiler import compiled
from isoline.compile.settings import USUAL_CONFIG_MAP, CompileSettings, IngressNginxSettings
from isoline.identity import Ref
from isoline.model.gateways import KeyPair
from isoline.model.reports import Finding, Severity
from isoline.model.upstreams import Endpoint, Protocol

# The schema's problems have no code. The other codes of Gateway API and Ingress are for status alone.
MALFORMED_CODES = frozenset(
    {"", "IncompatibleFilters", "Invalid", "InvalidPath", "TLSConfigNotValid", "UnsupportedValue"}
)
# Most codes of Contour's kinds and ours are about a value. These depend on other objects, or on settings.
CONTEXT_CODES = frozenset(
    {"CACertificateNotDelegated", "DelegationNotPermitted", "RemoteJWKSCACertificateNotDelegated"}
    | {"ExtensionServiceNotFound", "RefNotPermitted", "SecretNotValid", "ServiceUnresolvedReference"}
    | {"FallbackNotDelegated", "FallbackNotPresent", "FallbackNotValid"}
    | {"DuplicateMatchConditions", "IncludeCreatesCycle", "IncludeNotFound", "RootIncludesRoot"}
    | {"NothingDefined", "Orphaned", "RootProxyNotAllowedInNamespace"}
    | {"AuthNotPermitted", "JWTVerificationNotPermitted", "ErrorIdentifyingListener", "NotAllowedByListeners"}
    | {"UnsupportedProtection", "UnsupportedProtocol", "UnsupportedServiceType"}
)


class _EverythingExists:
    """Stands in for every Service and Secret, so that a missing one hides no later error."""

    def endpoint(self, service: Ref, port: int, protocol: Protocol) -> Endpoint:
        return Endpoint("127.0.0.1", port)

    def key_pair(self, secret: Ref) -> KeyPair:
        return KeyPair(b"", b"")


def malformed_values(
    resource: Resource, live: CompileSettings, context: Mapping[Ref, Resource] | None = None
) -> list[Finding]:
    """Compiles the object with only `context`, so these findings reveal nothing about other objects."""
    found = _errors_in_isolation(resource, live, context)
    # An error counts only if it arises with and without the configuration file, which can cause or cure one.
    nginx = IngressNginxSettings(controller=live.ingress_nginx.controller)
    plain = CompileSettings(proxyless=live.proxyless, mesh=live.mesh, ingress_nginx=nginx)
    classes = {ref: each for ref, each in (context or {}).items() if ref != USUAL_CONFIG_MAP}
    unconfigured = {each.key for each in found and _errors_in_isolation(resource, plain, classes)}
    return [each for each in found if each.key in unconfigured]


def _errors_in_isolation(
    resource: Resource, settings: CompileSettings, context: Mapping[Ref, Resource] | None
) -> list[Finding]:
    contour = dataclasses.replace(settings.contour, root_namespaces=())
    settings = dataclasses.replace(
        settings,
        from_files=True,
        all_classes=True,
        only_gateway=None,
        stand_ins=_EverythingExists(),
        contour=contour,
    )
    report = compiled({**(context or {}), resource.ref: resource}, settings).reports.get(resource.ref)
    # The CRDs may be newer than isoline. Gateway API wants unknown fields and values reported in status.
    unknown = {each.field for each in resource.problems if each.kind is not ProblemKind.INVALID}
    errors = (each for each in (report.findings if report else ()) if each.severity is Severity.ERROR)
    return [each for each in errors if _is_about_a_value(each, resource) and each.origin.field not in unknown]


def _is_about_a_value(finding: Finding, resource: Resource) -> bool:
    if finding.missing:
        return False
    # The policy behind an annotation reports in the form of Contour's kinds.
    if resource.group in (HTTPProxy.group, RoutePolicy.group) or "/" in finding.reason:
        return finding.code not in CONTEXT_CODES
    return finding.code in MALFORMED_CODES
