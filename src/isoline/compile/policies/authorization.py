"""External authorization."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.security import (
    AuthorizationPolicy,
    AuthorizationServer,
    ExtensionReference,
    HeaderNameMatch,
    HTTPAuthorizationSettings,
)
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.schema.declarations import FrozenMap
from isoline.compile.findings import PolicyError
from isoline.compile.http_text import as_path
from isoline.compile.policies.base import Context, ConvertedRoute, PolicyCompiler
from isoline.compile.policies.headers import text_matches
from isoline.compile.policies.timeouts import timeout
from isoline.compile.resolve.resolvers import Resolvers
from isoline.identity import Ref
from isoline.model.matching.matches import ValueMatch
from isoline.model.policies.authorization import Authorization
from isoline.model.record import Origin
from isoline.model.upstreams import Protocol

_DEFAULT_TIMEOUT_SECONDS = 0.2


def authorization_server(origin: Origin, spec: AuthorizationServer, resolvers: Resolvers) -> Authorization:
    """Ignores `spec.auth_policy.disabled`, which the caller must check."""
    reference, here = spec.extension_ref, origin.at("extensionRef")
    if reference.api_version not in ("", ExtensionService.group_version()):
        message = f"must be {ExtensionService.group_version()}"
        raise PolicyError(here.at("apiVersion"), "AuthError/AuthBadResourceVersion", message)
    ref = Ref(ExtensionService.kind, reference.namespace or origin.ref.namespace, reference.name)
    if (extension := resolvers.extensions.get(ref)) is None:
        message = f"{ref} does not exist, or is invalid"
        raise PolicyError(here.at("name"), "AuthError/ExtensionServiceNotFound", message, ref)
    upstream = extension.upstream
    grpc, context = spec.service_type == "grpc", spec.auth_policy.context if spec.auth_policy else {}
    if context and not grpc:
        message = "is only for the serviceType grpc"
        raise PolicyError(origin.at("authPolicy", "context"), "AuthError/AuthContextForHTTP", message)
    if grpc and upstream.protocol is not Protocol.HTTP2:
        message = f"{upstream.service} speaks HTTP/1.1, so serviceType must be http"
        raise PolicyError(origin.at("extensionRef"), "AuthError/ExtensionServiceNotFound", message)
    own = timeout(origin.at("responseTimeout"), spec.response_timeout, "AuthError/AuthResponseTimeoutInvalid")
    seconds = next(each for each in (own, extension.timeout, _DEFAULT_TIMEOUT_SECONDS) if each is not None)
    check = Authorization(upstream, grpc, timeout=seconds, fail_open=spec.fail_open)
    if body := spec.with_request_body:
        check = replace(
            check,
            body_bytes=body.max_request_bytes,
            partial_body=body.allow_partial_message,
            body_as_text=not body.pack_as_bytes,
        )
    if grpc:
        return with_context(check, context)
    here, http = origin.at("httpSettings"), spec.http_settings or HTTPAuthorizationSettings()
    prefix = as_path(http.path_prefix) if http.path_prefix else ""
    sent = _header_matches(here.at("allowedAuthorizationHeaders"), http.allowed_authorization_headers)
    copied = _header_matches(here.at("allowedUpstreamHeaders"), http.allowed_upstream_headers)
    return replace(check, path_prefix=prefix, request_patterns=sent, response_patterns=copied)


def with_context(check: Authorization, context: Mapping[str, str]) -> Authorization:
    """Adds entries to the server's context. They replace any with the same keys."""
    if not (context and check.grpc):
        return check
    return replace(check, context=tuple(sorted({**dict(check.context), **context}.items())))


def _header_matches(origin: Origin, specs: Sequence[HeaderNameMatch]) -> tuple[ValueMatch, ...]:
    patterns = []
    for position, spec in enumerate(specs):
        found = text_matches("", spec)
        if len(found) != 1:
            message = "must have exactly one of exact, prefix, suffix and contains"
            raise PolicyError(origin.at(position), "AuthError/AuthBadAllowedHeader", message)
        patterns += found
    return tuple(patterns)


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Authorization]:
    here, server = origin.at("authorization"), spec.authorization
    if server is None or (server.auth_policy and server.auth_policy.disabled):
        return
    target = server.extension_ref
    ref = Ref(ExtensionService.kind, target.namespace or origin.ref.namespace, target.name)
    if refusal := context.references.refusal(here.at("extensionRef"), ref):
        raise PolicyError.of(refusal, refusal.reason)
    yield authorization_server(here, server, context.resolvers)


def _convert(checks: tuple[Authorization, ...], source: ConvertedRoute) -> RoutePolicySpec:
    if source.host is None:
        return RoutePolicySpec()
    own = source.host.authorization
    server = own if own and own.extension_ref.name else source.settings.global_authorization
    assert server
    if server is not own and not source.tls and not (server.auth_policy and server.auth_policy.disabled):
        return RoutePolicySpec()  # globalExtAuth already applies to plain-HTTP HTTPRoutes.
    target, context = server.extension_ref, checks[0].context
    reference = ExtensionReference(name=target.name, namespace=target.namespace or source.namespace)
    policy = AuthorizationPolicy(context=FrozenMap(context)) if context else None
    return RoutePolicySpec(authorization=replace(server, extension_ref=reference, auth_policy=policy))


COMPILER = PolicyCompiler(_compile, _convert)
