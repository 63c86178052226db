"""Address lists, passwords and rate limits."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import (
    PREFIX,
    UNSUPPORTED,
    Annotations,
    annotation_origin,
)
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.specs import named_object, read_spec
from isoline.compile.merge.layers import ACME_CHALLENGES
from isoline.compile.policies.base import INVALID
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.record import Origin

_DENY_LIST = "denylist-source-range"
_HAS_PASSWORD = ValueMatch("authorization", ValueKind.PREFIX, "basic ", ignore_case=True)
_LIMITS = {"limit-rps": "second", "limit-rpm": "minute"}


def address_lists(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    lists = {"ipDenyPolicy": _DENY_LIST, "ipAllowPolicy": _allow_list(annotations)}
    for name in _DENY_LIST, "allowlist-source-range":  # Unlike an empty whitelist, these close in nginx.
        if PREFIX + name in source.ingress.metadata.annotations and not any(
            each in annotations for each in (name, name.replace("allow", "white"))
        ):
            raise PolicyError(annotation_origin(annotations.ref, name), INVALID, "must not be empty")
    if exempt_clients(annotations) and has_authentication(source):
        del lists["ipAllowPolicy"]
    return (
        _address_list(annotations, field, name) for field, name in lists.items() if annotations.text(name)
    )


def _address_list(annotations: Annotations, field: str, name: str) -> Spec:
    origin = annotations.origin(name)
    ranges = [{"source": "Remote", "cidr": each} for each in annotations.items(name) or [""]]
    return Spec(origin, read_spec(origin, **{field: ranges}))


def exempt_clients(annotations: Annotations) -> list[str]:
    """With `satisfy: any`, an allowed address is as good as credentials."""
    is_any = annotations.text("satisfy") == "any"
    return [*annotations.items(_allow_list(annotations))] if is_any else []


def has_authentication(source: Source) -> bool:
    annotations = source.annotations
    return "auth-type" in annotations or "auth-url" in annotations or has_global_auth(source)


def has_global_auth(source: Source) -> bool:
    return source.annotations.boolean("enable-global-auth", True) and bool(
        source.settings.text("global-auth-url")
    )


def _allow_list(annotations: Annotations) -> str:
    return _first_of(annotations, "allowlist-source-range", "whitelist-source-range")


def _first_of(annotations: Annotations, name: str, alias: str) -> str:
    annotations.accept(name, alias)
    return name if name in annotations else alias


def basic_auth(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    if not (scheme := annotations.text("auth-type")):
        for name in "auth-secret", "auth-secret-type", "auth-realm":
            annotations.accept(name)
            annotations.ignore(name, "auth-type is not set")
        return
    layout, realm = annotations.text("auth-secret-type", "auth-file"), annotations.text("auth-realm")
    if not annotations.text("auth-secret"):
        raise PolicyError(annotations.origin("auth-type"), INVALID, "needs auth-secret")
    if scheme != "basic":
        raise PolicyError(annotations.origin("auth-type"), UNSUPPORTED, "must be basic")
    if layout not in ("auth-file", "auth-map"):
        raise PolicyError(annotations.origin("auth-secret-type"), INVALID, "must be auth-file or auth-map")
    origin, secret = (
        annotations.origin("auth-secret"),
        named_object(source, annotations, "auth-secret", "Secret"),
    )
    policy = {"secretName": secret.name, "entryPerUser": layout == "auth-map", "realm": realm}
    spec = read_spec(origin, basicAuthPolicy=policy | {"exemptClients": exempt_clients(annotations)})
    yield Spec(
        origin if secret.namespace == origin.ref.namespace else Origin(secret), spec, on_challenges=False
    )


def without_authentication(source: Source, server: Server, location: Location) -> Iterator[Location]:
    """For ACME challenges, or the ConfigMap's no-auth-locations, where an allow list is all that is left."""
    if not location.path.startswith(source.settings.items("no-auth-locations", ACME_CHALLENGES)):
        yield location
        return
    annotations, spared = source.annotations, tuple(each for each in location.specs if not each.on_challenges)
    specs = _without(location.specs, spared)
    if spared and exempt_clients(annotations):
        specs += (_address_list(annotations, "ipAllowPolicy", _allow_list(annotations)),)
    yield replace(location, specs=specs, spared=spared)


def with_either_credential(source: Source, server: Server, location: Location) -> Iterator[Location]:
    """With `satisfy: any`, a request that has a password is judged by that, and any other by auth-url."""
    passwords = tuple(each for each in location.specs if each.spec.basic_auth_policy)
    servers = tuple(each for each in location.specs if each.spec.forward_auth_policy)
    if not (passwords and servers and source.annotations.text("satisfy") == "any"):
        yield location
        return
    match = replace(location.match, headers=(*location.match.headers, _HAS_PASSWORD))
    yield replace(location, match=match, rank=(*location.rank, 0), specs=_without(location.specs, servers))
    yield replace(location, rank=(*location.rank, 1), specs=_without(location.specs, passwords))


def _without(specs: tuple[Spec, ...], checks: tuple[Spec, ...]) -> tuple[Spec, ...]:
    """A client still cannot send the headers in which a server would have said who it is."""
    kept = [each for each in specs if each not in checks]
    for each in checks:
        vouched = each.spec.forward_auth_policy.identity_headers if each.spec.forward_auth_policy else ()
        if names := sorted({name.lower() for name in vouched} - {"authorization", "cookie"}):
            kept.insert(0, Spec(each.origin, read_spec(each.origin, requestHeadersPolicy={"remove": names})))
    return tuple(kept)


def rate_limits(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    exempt = annotations.items(_first_of(annotations, "limit-allowlist", "limit-whitelist"))
    multiplier = annotations.integer("limit-burst-multiplier", 5)
    if annotations.integer("limit-connections") > 0:
        message = "cannot be enforced, since Envoy does not count a client's open requests; use limit-rps"
        raise PolicyError(annotations.origin("limit-connections"), UNSUPPORTED, message)
    for name, unit in _LIMITS.items():
        origin, text = annotations.origin(name), annotations.text(name, "0")
        if not (text.isascii() and text.isdecimal() and len(text) < 10):
            raise PolicyError(origin, INVALID, "must be a whole number of up to 9 digits")
        if rate := int(text):
            local = {
                "requests": rate,
                "unit": unit,
                "burst": max(rate * multiplier + 1 - rate, 0),  # nginx lets in one more than its burst.
                "responseStatusCode": source.settings.integer("limit-req-status-code", 503),
                "per": {"clientAddress": {"exemptClients": list(exempt)}},
            }
            yield Spec(origin, read_spec(origin, rateLimitPolicy={"local": local}))
