"""The switches for access logs and traces. Where those go is set for the Gateway."""

from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.isoline.telemetry import TelemetryPolicy
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec


def switches(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    annotations.accept("opentelemetry-operation-name", "opentelemetry-trust-incoming-span")
    key = next(filter(source.settings.boolean, ("disable-access-log", "disable-http-access-log")), None)
    logs = annotations.boolean("enable-access-log", True) and not key
    traces = annotations.boolean("enable-opentelemetry", True)
    if not (logs and traces):
        policy = TelemetryPolicy(disable_access_log=not logs, disable_tracing=not traces)
        origin = annotations.origin("enable-opentelemetry" if logs else "enable-access-log")
        origin = source.settings.origin_of(key) if key and traces else origin
        yield Spec(origin, RoutePolicySpec(telemetry_policy=policy), on_redirects=True)
