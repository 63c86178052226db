"""Which parts of an HTTPProxy its schema errors make invalid."""

from typing import Self

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.schema.resource import Problem, ProblemKind
from isoline.compile.findings import FIELD_NOT_VALID, IGNORED_FIELD, Findings, is_under, problem_finding
from isoline.identity import FieldPath
from isoline.model.record import Origin, Record

# An unknown field inside one of these, or a misspelling of one, is an error: ignoring it may widen access.
_SENSITIVE_FIELDS = frozenset(
    {"virtualhost", "conditions", "tls", "clientValidation", "validation", "authorization", "authPolicy"}
    | {"jwtProviders", "jwtVerificationPolicy", "ipAllowPolicy", "ipDenyPolicy", "rateLimitPolicy"}
)
_REASONS = {
    "fqdn": "VirtualHostError/FQDNNotSpecified",
    "corsPolicy": "CORSError/PolicyDidNotParse",
    "responseTimeout": "AuthError/AuthResponseTimeoutInvalid",
    "timeout": "JWTVerificationError/RemoteJWKSTimeoutInvalid",
    "cacheDuration": "JWTVerificationError/RemoteJWKSCacheDurationInvalid",
    "dnsLookupFamily": "JWTVerificationError/RemoteJWKSDNSLookupFamilyInvalid",
    "timeoutPolicy": "RouteError/TimeoutPolicyNotValid",
    "healthCheckPolicy": "RouteError/HealthCheckPolicyInvalid",
    "cookieRewritePolicies": "RouteError/CookieRewritePoliciesInvalid",
    "requestRedirectPolicy": "RouteError/RequestRedirectPolicy",
    "slowStartPolicy": "ServiceError/SlowStartInvalid",
    "port": "ServiceError/ServicePortInvalid",
    "protocol": "ServiceError/UnsupportedProtocol",
}


class SchemaErrors(Record, frozen=True):
    """The fields with errors. Nothing may be built from them: they hold placeholder or unchecked values."""

    fields: tuple[FieldPath, ...] = ()

    @classmethod
    def of(cls, proxy: HTTPProxy) -> Self:
        return cls(tuple(problem.field for problem in proxy.problems if _invalidates(problem)))

    def within(self, origin: Origin) -> bool:
        return any(is_under(field, origin.field) for field in self.fields)

    def at(self, origin: Origin) -> bool:
        """Whether this exact field has an error, as opposed to a field inside it."""
        return origin.field in self.fields

    @property
    def invalidate_all(self) -> bool:
        """Whether an error lies outside every single route, include, `virtualhost` and `tcpproxy`."""
        return any(
            field[:2] not in (("spec", "virtualhost"), ("spec", "tcpproxy"))
            and (len(field) < 3 or field[0] != "spec")
            for field in self.fields
        )


NO_SCHEMA_ERRORS = SchemaErrors()


def report_schema_errors(proxy: HTTPProxy, findings: Findings) -> None:
    for problem in proxy.problems:
        if _invalidates(problem):
            findings.errors.append(problem_finding(proxy, problem, _reason(problem.field)))
        elif problem.kind is not ProblemKind.DUPLICATE_KEY:
            findings.warnings.append(problem_finding(proxy, problem, IGNORED_FIELD))


def _invalidates(problem: Problem) -> bool:
    field = problem.field
    if problem.kind is ProblemKind.UNKNOWN_FIELD:
        return problem.suggestion in _SENSITIVE_FIELDS or not _SENSITIVE_FIELDS.isdisjoint(field[2:-1])
    is_harmless = field == ("apiVersion",) or "requestHashPolicies" in field or "perTryTimeout" in field
    return not is_harmless and problem.kind is not ProblemKind.DUPLICATE_KEY


def _reason(field: FieldPath) -> str:
    if "rateLimitPolicy" in field:
        return f"{'VirtualHost' if 'virtualhost' in field else 'Route'}Error/RateLimitPolicyNotValid"
    return next(
        (_REASONS[step] for step in field if isinstance(step, str) and step in _REASONS), FIELD_NOT_VALID
    )
