"""Which fields of a RoutePolicy only set something. That decides what an error spoils, and what conflicts."""

from collections.abc import Iterator, Sequence

from msgspec.structs import fields, replace

from isoline.api.contour.policies import HeadersPolicy, TimeoutPolicy
from isoline.api.isoline.error_pages import ErrorPagePolicy
from isoline.api.isoline.route_policy import LayeredRetryPolicy, RoutePolicy, RoutePolicySpec
from isoline.compile.claims import Section
from isoline.identity import FieldPath, Ref
from isoline.model.reports import Finding

_FIELDS = {each.encode_name: each for each in fields(RoutePolicySpec)}
_ATTACHMENT = ("targetRefs", "exceptions")
_REPLACED = (
    *("requestHeadersPolicy", "responseHeadersPolicy", "timeoutPolicy", "retryPolicy", "corsPolicy"),
    *("directResponsePolicy", "faultInjectionPolicy", "loadBalancerPolicy", "slowStartPolicy"),
    *("healthCheckPolicy", "outlierDetectionPolicy", "circuitBreakerPolicy", "delegationPolicy"),
    *("redirectPolicy", "pathRewritePolicy"),
    *("errorPagePolicy", "compressionPolicy", "responseRewritePolicy", "telemetryPolicy"),
)
"""Of two policies' values, only one can apply."""
_SETTINGS = {*_REPLACED, "cookieRewritePolicies", "grpcPolicy", "compatibilityPolicy"} - {
    "directResponsePolicy",
    "redirectPolicy",
    "pathRewritePolicy",
}
"""Any other field counts as a protection, so a new one fails closed."""
_DISPENSABLE = _SETTINGS - {"corsPolicy", "cookieRewritePolicies"}
"""Without those two, a looser outer CORS policy would apply, or a cookie would lose `Secure`."""


def protections(spec: RoutePolicySpec) -> set[str]:
    return {key for key, _ in _written(spec)} - _SETTINGS


def without_errors(
    policy: RoutePolicy, spec: RoutePolicySpec, errors: Sequence[Finding]
) -> RoutePolicySpec | None:
    """The spec without the settings that have errors. None if a protection may have one."""
    meant = {each.field: each.suggestion for each in policy.problems if each.suggestion}
    for path in (each.origin.field for each in errors):
        key = meant.get(path[:2], path[1]) if path[:1] == ("spec",) and path[1:] else None
        if key == "requestHeadersPolicy" and not _hides_clients_header(policy.spec, spec, path):
            return None
        if key in ("requestHeadersPolicy", "responseHeadersPolicy"):
            continue  # `header_entries.py` has left out the entry.
        if key in _DISPENSABLE:
            spec = replace(spec, **{_FIELDS[key].name: _FIELDS[key].default})
        elif key not in _ATTACHMENT and path[:1] != ("metadata",):
            return None
    return spec


def _hides_clients_header(written: RoutePolicySpec, usable: RoutePolicySpec, path: FieldPath) -> bool:
    """Whether the error is in one `set` entry, whose header is removed or set all the same."""
    before, after = written.request_headers_policy, usable.request_headers_policy
    if not (before and after):
        return False
    hidden = {name.lower() for name in (*after.remove, *(each.name for each in after.set))}
    match path:
        case (_, "requestHeadersPolicy", "set", int(position), *_) if position < len(before.set):
            return before.set[position].name.lower() in hidden
    return False


def valid_exceptions(policy: RoutePolicy, errors: Sequence[Finding]) -> frozenset[Section]:
    """One with an error lifts nothing, since it may be wider than was meant."""
    faulty = {each.origin.field[:3] for each in errors}
    return frozenset(
        (Ref(each.kind, each.namespace or policy.ref.namespace, each.name), each.section_name)
        for position, each in enumerate(policy.spec.exceptions)
        if ("spec", "exceptions", position) not in faulty
    )


def overruled_fields(
    spec: RoutePolicySpec | None, older: Sequence[tuple[Ref, RoutePolicySpec]]
) -> tuple[list[tuple[FieldPath, Ref]], bool]:
    """Each field that an older policy sets otherwise, with that policy, and whether any effect is left."""
    if spec is None or not older:
        return [], True
    winners = {key: (ref, each, value) for ref, each in reversed(older) for key, _, value in _values(each)}
    lost, has_effect = [], any(key not in _REPLACED for key, _ in _written(spec))
    has_effect |= bool(spec.response_headers_policy and spec.response_headers_policy.add)
    for key, path, value in _values(spec):
        if key in winners and winners[key][2] != value:
            lost.append((path, winners[key][0]))
            has_effect |= bool(winners[key][1].exceptions)
        else:
            has_effect = True
    return list(dict.fromkeys(lost)), has_effect or not lost


def _written(spec: RoutePolicySpec) -> Iterator[tuple[str, object]]:
    values = ((key, getattr(spec, each.name)) for key, each in _FIELDS.items() if key not in _ATTACHMENT)
    return ((key, value) for key, value in values if value)


def _values(spec: RoutePolicySpec) -> Iterator[tuple[object, FieldPath, object]]:
    """Each thing that only one policy can decide: a key for it, its field, and its value."""
    for key, value in _written(spec):
        if isinstance(value, HeadersPolicy):
            for position, name in enumerate(value.remove):
                yield (key, name.lower()), (key, "remove", position), None
            for position, header in enumerate(value.set):
                yield (key, header.name.lower()), (key, "set", position), header.value
        elif isinstance(value, TimeoutPolicy | LayeredRetryPolicy):
            for each in fields(value):
                if (part := getattr(value, each.name)) != each.default:
                    yield (key, each.name), (key, each.encode_name), part
        elif isinstance(value, ErrorPagePolicy):
            for position, page in enumerate(value.pages):
                for status in page.statuses:
                    yield (key, status), (key, "pages", position), replace(page, statuses=())
        elif key in _REPLACED:
            yield key, (key,), value
