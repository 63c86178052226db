"""The servers and the log format of a whole Gateway: those of its parameters, or else the configured ones."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

from isoline.api.contour.extension import ExtensionService
from isoline.api.isoline.extension_policies import AccessLogPolicy, ServerPolicy, TracingPolicy
from isoline.api.isoline.log_format import DEFAULT_FIELDS, LogFormatPolicy, field_format, line_format
from isoline.api.isoline.parameters import GatewayParameters, ParametersSpec
from isoline.api.kubernetes.core import Service
from isoline.compile.findings import errors, syntax_findings
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.telemetry_policies import Applied
from isoline.compile.settings import PlainServer, RateLimitService
from isoline.identity import Ref
from isoline.incremental import Table
from isoline.model.gateways import Proxy
from isoline.model.record import Origin
from isoline.model.reports import Finding, Report
from isoline.model.tables import UpstreamKey
from isoline.model.telemetry import NO_TELEMETRY, Collector, LogFormat, LogStream, SpanTag, Telemetry, Tracing
from isoline.model.upstreams import Upstream

T = TypeVar("T")

_UNKNOWN = "(of the unreadable GatewayParameters)"


class GatewayServices:
    def __init__(self, inputs: Inputs, telemetry_policies: Table[Ref, Applied]) -> None:
        self._telemetry_policies = telemetry_policies
        self._graph, self._objects, self._settings = inputs.graph, inputs.objects, inputs.settings
        self._claims, self._extensions = inputs.claims, inputs.resolvers.extensions
        self._graph.map(
            self._claims.proxies, self._rate_limit_service, into=self._extensions.rate_limit_services
        )

    def add_telemetry(self, proxies: Table[Ref, Proxy]) -> None:
        self._graph.map(proxies, self._telemetry, into=self._claims.telemetry)
        self._graph.group(self._claims.telemetry, _upstreams, into=self._claims.upstreams)

    def _policy(self, proxy: Proxy, pick: Callable[[ParametersSpec], T | None]) -> tuple[Ref, T] | None:
        """With the parameters that have it. A Gateway's own policy replaces its class's as a whole."""
        for ref in filter(None, (proxy.parameters, proxy.class_parameters)):
            parameters = self._objects.of(GatewayParameters).get(ref)
            if parameters and (policy := pick(parameters.spec)):
                return ref, policy
        return None

    def _rate_limit_service(self, _: Ref, proxy: Proxy) -> RateLimitService | None:
        configured = self._settings.contour.rate_limit_service
        if proxy.has_unreadable_parameters:  # They may name a service, and another would let everything pass.
            unknown = Ref(ExtensionService.kind, proxy.gateway.namespace, _UNKNOWN)
            return (
                replace(configured, extension=unknown) if configured else RateLimitService(extension=unknown)
            )
        found = self._policy(proxy, lambda spec: spec.rate_limit_service_policy)
        if found is None:
            return None
        ref, policy = found
        return RateLimitService(
            extension=_server(ref, policy),
            domain=policy.domain,
            fail_open=policy.fail_open,
            limit_headers=policy.limit_headers,
            resource_exhausted=policy.resource_exhausted,
            default_policy=configured.default_policy if configured else None,
        )

    def _telemetry(self, gateway: Ref, proxy: Proxy) -> Telemetry | None:
        tracing: tuple[Ref | PlainServer, Tracing] | None = self._settings.tracing
        access_log: tuple[Ref | PlainServer, LogStream] | None = self._settings.access_log_service
        if traced := self._policy(proxy, lambda spec: spec.tracing_policy):
            tracing = _server(*traced), _tracing(traced[1])
        if logged := self._policy(proxy, lambda spec: spec.access_log_policy):
            access_log = _server(*logged), _log_stream(logged[1])
        applied = self._telemetry_policies.get(gateway)
        chosen = applied.tracing if applied and applied.overrides else self._with_collector(tracing)
        formatted = self._policy(proxy, lambda spec: spec.log_format_policy)
        log_format = _log_format(formatted[1]) if formatted else None
        telemetry = Telemetry(chosen, self._with_collector(access_log), log_format)
        return None if telemetry == NO_TELEMETRY else telemetry

    def _with_collector(self, wanted: tuple[Ref | PlainServer, T] | None) -> tuple[Collector, T] | None:
        """If the collector is missing or invalid, the Gateway serves without it."""
        if wanted and (extension := self._extensions.get(wanted[0])):
            return Collector(extension.upstream, extension.authority, extension.timeout), wanted[1]
        return None

    def report(self, _: Ref, parameters: GatewayParameters) -> Report | None:
        findings = syntax_findings(parameters) or errors(self._unusable_extensions(parameters))
        return Report(generation=parameters.metadata.generation, findings=findings) if findings else None

    def _unusable_extensions(self, parameters: GatewayParameters) -> Iterator[Finding]:
        spec = parameters.spec
        for key, policy in (
            ("tracingPolicy", spec.tracing_policy),
            ("accessLogPolicy", spec.access_log_policy),
            ("rateLimitServicePolicy", spec.rate_limit_service_policy),
        ):
            ref = policy and _server(parameters.ref, policy)
            if isinstance(ref, PlainServer):
                found = self._extensions.resolve(Origin(parameters.ref, ("spec", key, "service")), ref)
                if isinstance(found, Finding):
                    yield found
            elif ref and self._extensions.get(ref) is None:
                origin = Origin(parameters.ref, ("spec", key, "extensionService"))
                if self._objects.of(ExtensionService).get(ref):
                    yield Finding(origin, "ExtensionServiceNotFound", f"{ref} is invalid")
                else:
                    yield Finding(origin, "ExtensionServiceNotFound", f"{ref} does not exist", ref)


def _server(parameters: Ref, policy: ServerPolicy) -> Ref | PlainServer:
    if policy.service:
        return PlainServer(Ref(Service.kind, parameters.namespace, policy.service.name), policy.service.port)
    return Ref(ExtensionService.kind, parameters.namespace, policy.extension_service or "")


def _log_stream(policy: AccessLogPolicy) -> LogStream:
    return LogStream(policy.log_name, policy.request_headers, policy.response_headers)


def _log_format(policy: LogFormatPolicy) -> LogFormat:
    if policy.text:
        return LogFormat(text=line_format(policy.text))
    return LogFormat(fields=tuple(map(field_format, policy.json_fields or DEFAULT_FIELDS)))


def _tracing(policy: TracingPolicy) -> Tracing:
    tags = tuple(SpanTag(tag.name, tag.literal or "", tag.request_header or "") for tag in policy.tags)
    return Tracing(
        service_name=policy.service_name, random_share=policy.samples_per_million / 10_000, tags=tags
    )


def _upstreams(gateway: Ref, telemetry: Telemetry) -> Iterator[tuple[UpstreamKey, Upstream]]:
    return (((gateway, upstream.name), upstream) for upstream in telemetry.upstreams())
