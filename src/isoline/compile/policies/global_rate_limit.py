"""Rate limits that a rate-limit service counts for all proxies, by descriptors."""

from collections.abc import Iterator

from isoline.api.contour import security as api
from isoline.api.isoline.rate_limits import RateLimitPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.policies.base import INVALID, Context, ConvertedRoute, PolicyCompiler
from isoline.compile.policies.headers import header_match, header_name
from isoline.compile.policies.local_rate_limit import BAD_ROUTE_LIMIT
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.policies.global_rate_limit import (
    DescriptorEntry,
    Descriptors,
    EntryKind,
    GlobalRateLimit,
    LimitService,
)
from isoline.model.record import Origin

_NAMESPACE_KEY = "isoline_namespace"
"""A descriptor that starts with this key belongs to the namespace in its value."""


def global_limit(
    origin: Origin,
    descriptors: Descriptors | None,
    gateway: Ref,
    resolvers: Resolvers,
    findings: Findings,
    reason: str = BAD_ROUTE_LIMIT,
) -> GlobalRateLimit | None:
    if not descriptors:
        return None
    if (wanted := resolvers.extensions.rate_limit_service(gateway)) is None:
        findings.warn(origin, IGNORED_FIELD, f"has no effect, because {gateway} has no rate-limit service")
        return None
    for each in descriptors:
        # Envoy's service joins keys and values with `_`, so a longer key could spell the same count.
        if each and each[0].key.startswith(_NAMESPACE_KEY) and not _is_own(each, origin):
            raise PolicyError(
                origin, reason, f"can start with {_NAMESPACE_KEY} only as in {_own_entry(origin)}"
            )
    if (extension := resolvers.extensions.get(wanted.extension)) is None:
        message = f"the rate-limit service {wanted.extension} does not exist, or is invalid"
        if not wanted.fail_open:
            raise PolicyError(origin, reason, message)
        findings.warn(origin, IGNORED_FIELD, f"has no effect, because {message}")
        return None
    service = LimitService(
        extension.upstream,
        wanted.domain,
        extension.timeout,
        wanted.fail_open,
        wanted.limit_headers,
        wanted.resource_exhausted,
    )
    return GlobalRateLimit(service, descriptors)


def _is_own(descriptor: tuple[DescriptorEntry, ...], origin: Origin) -> bool:
    return descriptor[:1] == (DescriptorEntry(EntryKind.CONSTANT, _NAMESPACE_KEY, origin.ref.namespace),)


def _own_entry(origin: Origin) -> str:
    return f"genericKey: {{key: {_NAMESPACE_KEY}, value: {origin.ref.namespace}}}"


def descriptors(
    origin: Origin, policy: api.GlobalRateLimitPolicy | None, reason: str = BAD_ROUTE_LIMIT
) -> Descriptors | None:
    """None means that inherited descriptors apply; empty means that it is disabled."""
    if policy and policy.disabled:
        return ()
    if policy is None or not policy.descriptors:
        return None
    return tuple(
        tuple(
            _entry(origin.at("descriptors", i, "entries", j), entry, reason)
            for j, entry in enumerate(each.entries)
        )
        for i, each in enumerate(policy.descriptors)
    )


def _entry(origin: Origin, spec: api.DescriptorEntry, reason: str) -> DescriptorEntry:
    fixed, header, test = spec.generic_key, spec.request_header, spec.request_header_value_match
    if sum(each is not None for each in (fixed, header, test, spec.remote_address)) != 1:
        raise PolicyError(origin, reason, "must have exactly one kind of entry")
    if fixed:
        return DescriptorEntry(EntryKind.CONSTANT, fixed.key or "generic_key", fixed.value)
    if header:
        name = header_name(origin.at("requestHeader", "headerName"), header.header_name, reason)
        return DescriptorEntry(EntryKind.HEADER, header.descriptor_key, name)
    if test is None:
        return DescriptorEntry(EntryKind.CLIENT_ADDRESS)
    here = origin.at("requestHeaderValueMatch", "headers")
    matches = (header_match(here.at(position), each, reason) for position, each in enumerate(test.headers))
    if not (headers := tuple(filter(None, matches))):
        raise PolicyError(here, reason, "must test a header")
    kind = EntryKind.MATCH if test.expect_match else EntryKind.MISMATCH
    return DescriptorEntry(kind, "", test.value, headers)


def _own_descriptors(origin: Origin, spec: RoutePolicySpec) -> Descriptors | None:
    policy = spec.rate_limit_policy.global_ if spec.rate_limit_policy else None
    return descriptors(origin.at("rateLimitPolicy", "global"), policy)


def _validate(origin: Origin, spec: RoutePolicySpec, context: Context) -> tuple[()]:
    _own_descriptors(origin, spec)
    return ()


def _for_gateway(
    origin: Origin, spec: RoutePolicySpec, context: Context, gateway: Ref
) -> Iterator[GlobalRateLimit | None]:
    if wanted := _own_descriptors(origin, spec):
        here = origin.at("rateLimitPolicy", "global")
        if (service := context.resolvers.extensions.rate_limit_service(gateway)) is None:
            raise PolicyError(here, INVALID, f"{gateway} has no rate-limit service")
        # Adding the entry here would stop the service's configuration from matching, and so lift the limit.
        shared = [position for position, each in enumerate(wanted) if not _is_own(each, origin)]
        if shared and (refusal := context.references.refusal(here, service.ref)):
            message = (
                f"could spend another namespace's count: {refusal.message}. Add one, or start the "
                f"descriptor with {_own_entry(origin)} and add that to the service's configuration"
            )
            raise PolicyError(here.at("descriptors", shared[0]), refusal.reason, message)
        yield global_limit(here, wanted, gateway, context.resolvers, context.findings)


def _convert(_: tuple[GlobalRateLimit, ...], source: ConvertedRoute) -> RoutePolicySpec:
    service = source.settings.rate_limit_service
    own = (each.global_ for each in source.rate_limit_policies if each.global_ and each.global_.descriptors)
    policy = next(own, service.default_policy if service else None)
    return RoutePolicySpec(rate_limit_policy=RateLimitPolicy(global_=policy))


COMPILER = PolicyCompiler(_validate, _convert, _for_gateway)
