"""The file's keys as settings for the compiler."""

import dataclasses
from collections.abc import Iterator

from msgspec.structs import astuple

from isoline.api.contour.extension import ExtensionService
from isoline.api.contour.security import AuthorizationServer, ExtensionReference
from isoline.compile.settings import (
    CompileSettings,
    ContourSettings,
    IngressNginxSettings,
    RateLimitService,
)
from isoline.config.edge_keys import ObjectName
from isoline.config.keys import Config
from isoline.config.traffic_keys import (
    AccessLogServiceKeys,
    GlobalAuthorizationKeys,
    IngressNginxKeys,
    RateLimitServiceKeys,
    TracingKeys,
    TrafficKeys,
)
from isoline.identity import Ref
from isoline.model.gateways import ClientAddress
from isoline.model.telemetry import LogStream, SpanTag, Tracing
from isoline.model.upstreams import Limits


def compile_settings(keys: TrafficKeys, own_namespace: str, built_in_envoy: bool = False) -> CompileSettings:
    """The caller adds what depends on where the objects come from."""
    client_address = ClientAddress(keys.network.use_proxy_protocol, keys.network.num_trusted_hops)
    contour = ContourSettings(
        default_gateway=_ref("Gateway", keys.default_gateway or f"{own_namespace}/isoline"),
        built_in_always=built_in_envoy,
        client_address=client_address,
        class_names=keys.ingress_class_names,
        root_namespaces=keys.root_namespaces,
        fallback_certificate=_secret(keys.tls.fallback_certificate),
        client_certificate=_secret(keys.tls.envoy_client_certificate),
        disable_permit_insecure=keys.disable_permit_insecure,
        request_headers=keys.policy.request_headers.as_policy(),
        response_headers=keys.policy.response_headers.as_policy(),
        headers_apply_to_ingress=keys.policy.apply_to_ingress,
        circuit_breakers=Limits(*astuple(keys.cluster.circuit_breakers)),
        global_authorization=_authorization(keys.global_ext_auth) if keys.global_ext_auth else None,
        rate_limit_service=_rate_limit_service(keys.rate_limit_service) if keys.rate_limit_service else None,
    )
    tracing, log = keys.tracing, keys.access_log_service
    return CompileSettings(
        contour=contour,
        ingress_nginx=_ingress_nginx(keys.ingress_nginx),
        tracing=(_extension(tracing.extension_service), _tracing(tracing)) if tracing else None,
        access_log_service=(_extension(log.extension_service), _log_stream(log)) if log else None,
    )


def cluster_settings(config: Config, namespace: str) -> CompileSettings:
    """For the objects of a cluster in which isoline runs in `namespace`."""
    settings = compile_settings(config.traffic, namespace, config.built_in_envoy)
    return dataclasses.replace(
        settings,
        contour=dataclasses.replace(settings.contour, ipv6=config.built_in.parameters.serves_ipv6),
        only_gateway=config.only_gateway,
        external_names=config.enable_external_name_service,
        proxyless=config.proxyless.enabled,
        mesh=config.mesh.enabled,
        mesh_ipv6=config.mesh.ipv6,
        port_map=config.self_managed.ports,
    )


def named_extensions(keys: TrafficKeys) -> Iterator[tuple[str, Ref]]:
    """Each key that names an ExtensionService or a ConfigMap, with that object."""
    for key, section in (
        ("tracing", keys.tracing),
        ("accessLogService", keys.access_log_service),
        ("rateLimitService", keys.rate_limit_service),
        ("globalExtAuth", keys.global_ext_auth),
    ):
        if section:
            yield f"{key}.extensionService", _extension(section.extension_service)
    nginx = _ingress_nginx(keys.ingress_nginx)
    named = {
        "configMap": nginx.config_map,
        "tcpServices": nginx.tcp_services,
        "udpServices": nginx.udp_services,
    }
    yield from ((f"ingressNginx.{key}", ref) for key, ref in named.items() if ref)


def _ref(kind: str, qualified_name: str) -> Ref:
    return Ref(kind, *qualified_name.split("/"))


def _extension(qualified_name: str) -> Ref:
    return _ref(ExtensionService.kind, qualified_name)


def _secret(name: ObjectName) -> Ref | None:
    return Ref("Secret", name.namespace, name.name) if name.name else None


def _ingress_nginx(keys: IngressNginxKeys) -> IngressNginxSettings:
    def named(kind: str, qualified_name: str) -> Ref | None:
        return _ref(kind, qualified_name) if qualified_name else None

    return IngressNginxSettings(
        controller=keys.controller,
        config_map=named("ConfigMap", keys.config_map),
        default_certificate=named("Secret", keys.default_certificate),
        default_backend=named("Service", keys.default_backend),
        tcp_services=named("ConfigMap", keys.tcp_services),
        udp_services=named("ConfigMap", keys.udp_services),
        ssl_passthrough=keys.ssl_passthrough,
    )


def _tracing(keys: TracingKeys) -> Tracing:
    return Tracing(
        service_name=keys.service_name,
        overall_share=float(keys.overall_sampling),
        client_share=float(keys.client_sampling),
        random_share=float(keys.random_sampling),
        max_path_length=keys.max_path_tag_length,
        tags=tuple(SpanTag(tag.tag_name, tag.literal, tag.request_header_name) for tag in keys.custom_tags),
        pod_tags=keys.include_pod_detail,
    )


def _authorization(keys: GlobalAuthorizationKeys) -> AuthorizationServer:
    server = _extension(keys.extension_service)
    return AuthorizationServer(
        extension_ref=ExtensionReference(namespace=server.namespace, name=server.name),
        service_type=keys.service_type,
        http_settings=keys.http_settings,
        auth_policy=keys.auth_policy,
        response_timeout=keys.response_timeout,
        fail_open=keys.fail_open,
        with_request_body=keys.with_request_body,
    )


def _log_stream(keys: AccessLogServiceKeys) -> LogStream:
    return LogStream(keys.log_name, keys.request_headers, keys.response_headers)


def _rate_limit_service(keys: RateLimitServiceKeys) -> RateLimitService:
    return RateLimitService(
        extension=_extension(keys.extension_service),
        domain=keys.domain or "contour",
        fail_open=keys.fail_open,
        limit_headers=keys.enable_x_rate_limit_headers,
        resource_exhausted=keys.enable_resource_exhausted_code,
        default_policy=keys.default_global_rate_limit_policy,
    )
