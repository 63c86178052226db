"""Session persistence."""

import hashlib
import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.shared import SessionPersistence, seconds
from isoline.compile.http_text import is_token
from isoline.identity import FieldPath
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import Backend, Session
from isoline.model.upstreams import Share, Upstream

COOKIE_PATH = re.compile("/[!-:<-~]*")


def session(spec: SessionPersistence, rule: str) -> Session:
    """Stickiness is per rule, so the default name comes from `rule`, which must identify one."""
    name, _ = _name(spec)
    if not (name and _is_usable(name)):
        name = f"isoline-session-{hashlib.sha256(rule.encode()).hexdigest()[:8]}"
    lifetime = seconds(spec.absolute_timeout) if spec.is_permanent else None
    path = spec.cookie.path if spec.cookie and COOKIE_PATH.fullmatch(spec.cookie.path) else "/"
    return Session(name, spec.type == "Cookie", lifetime, path)


def unsupported_fields(origin: Origin, spec: SessionPersistence) -> Iterator[Finding]:
    name, field = _name(spec)
    if name and not _is_usable(name):
        message = f"cannot name a {spec.type.lower()}, so a generated name is used"
        yield Finding(origin.at(*field), "UnsupportedValue", message)
    if spec.cookie and spec.cookie.path and not COOKIE_PATH.fullmatch(spec.cookie.path):
        message = "must start with '/' and be printable ASCII without ';' or spaces, so / is used"
        yield Finding(origin.at("cookie", "path"), "UnsupportedValue", message)
    if spec.absolute_timeout and not spec.is_permanent:
        yield Finding(
            origin.at("absoluteTimeout"), "UnsupportedValue", "is ignored without a Permanent cookie"
        )
    if spec.idle_timeout:
        yield Finding(origin.at("idleTimeout"), "UnsupportedValue", "is ignored")


def pooled(origin: Origin, backends: tuple[Backend, ...]) -> tuple[Backend, ...] | None:
    """The backends as one cluster, so that a session overrides their weights. None if they differ."""
    usable = [backend for backend in backends if backend.upstream]
    upstreams = [backend.upstream for backend in backends if backend.upstream]
    if len(usable) < 2:
        return backends
    settings = {(each.protocol, each.tls, each.retry_budget, each.tuning) for each in upstreams}
    changes = {replace(backend, upstream=None, weight=0) for backend in usable}
    if (
        len(settings) > 1
        or len(changes) > 1
        or any(each.address and each.address.needs_dns for each in upstreams)
        or any(
            each.tuning and each.tuning.health_check and each.tuning.health_check.port for each in upstreams
        )
    ):
        return None
    shares = tuple(Share(backend.upstream, backend.weight) for backend in usable)
    protocol, tls, retry_budget, tuning = settings.pop()
    pool = Upstream(origin.ref, 0, protocol, tls, retry_budget, blend=shares, tuning=tuning)
    broken = (backend for backend in backends if not backend.upstream)
    return replace(usable[0], upstream=pool, weight=sum(share.weight for share in shares)), *broken


def _name(spec: SessionPersistence) -> tuple[str | None, FieldPath]:
    """The name that was asked for, and its field. v1.7's spelling wins."""
    if spec.header:
        return spec.header.name, ("header", "name")
    if spec.cookie and spec.cookie.name:
        return spec.cookie.name, ("cookie", "name")
    return spec.session_name, ("sessionName",)


def _is_usable(name: str) -> bool:
    return is_token(name) and name.lower() != "host"
