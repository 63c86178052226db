"""ExtensionServices. Any error in one makes it unusable."""

from msgspec.structs import astuple, replace

from isoline.api.contour.extension import ExtensionService, ExtensionServiceSpec
from isoline.api.kubernetes.core import Service
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError, schema_errors, validity
from isoline.compile.objects import Objects
from isoline.compile.policies.balancing import connection_balancing
from isoline.compile.policies.timeouts import timeouts
from isoline.compile.resolve.annotated_services import Backends
from isoline.compile.resolve.certificate_delegations import INVALID, verified
from isoline.compile.settings import CompileSettings, PlainServer, RateLimitService
from isoline.identity import Ref
from isoline.incremental import Graph, Table
from isoline.model.record import Origin, Record
from isoline.model.reports import ExtensionReport, Finding, Report
from isoline.model.upstreams import Limits, Share, Upstream

_PLAIN_TIMEOUT = 1
"""Seconds. Envoy's 20 ms for a rate limit would fail requests whenever the server pauses."""


class Extension(Record, frozen=True):
    upstream: Upstream
    timeout: float | None
    """For one call. None means the caller's default, and 0 means no timeout."""

    @property
    def authority(self) -> str:
        return (self.upstream.tls and self.upstream.tls.server_name) or self.upstream.service.name


class Extensions:
    def __init__(
        self,
        graph: Graph,
        objects: Objects,
        backends: Backends,
        settings: CompileSettings,
        reports: Table[Ref, Report],
    ) -> None:
        self._services, self._backends = objects.of(Service), backends
        self._settings = settings
        results = graph.map(objects.of(ExtensionService), self._read)
        self._extensions = graph.map(results, lambda _, pair: pair[0])
        graph.map(results, lambda _, pair: pair[1], into=reports)
        self.rate_limit_services: Table[Ref, RateLimitService] = Table(graph)
        """By Gateway, for those whose parameters name one."""

    def get(self, server: Ref | PlainServer) -> Extension | None:
        """None if it is missing or invalid."""
        if not isinstance(server, PlainServer):
            return self._extensions.get(server)
        found = self.resolve(Origin(server.service), server)
        return Extension(found, _PLAIN_TIMEOUT) if isinstance(found, Upstream) else None

    def resolve(self, origin: Origin, server: PlainServer) -> Upstream | Finding:
        return self._backends.resolve(origin, server.service, server.port, "h2c")

    def rate_limit_service(self, gateway: Ref) -> RateLimitService | None:
        return self.rate_limit_services.get(gateway) or self._settings.contour.rate_limit_service

    def _read(self, ref: Ref, resource: ExtensionService) -> tuple[Extension | None, Report | None]:
        findings = Findings(errors=schema_errors(resource))
        extension = None
        with findings.catching():
            extension = self._extension(Origin(ref, ("spec",)), resource.spec, findings)
        gateway = self._settings.contour.default_gateway
        report = validity(ExtensionReport, resource, gateway, findings)
        is_ours = self._settings.only_gateway in (None, gateway)
        return None if findings.errors else extension, report if is_ours else None

    def _extension(self, origin: Origin, spec: ExtensionServiceSpec, findings: Findings) -> Extension:
        protocol = spec.protocol or "h2"
        members = [self._member(origin, spec, position, protocol) for position in range(len(spec.services))]
        if not members:
            raise PolicyError(origin.at("services"), "SpecError/NothingDefined", "must name a Service")
        even = not any(each.weight for each in spec.services)
        shares = tuple(
            Share(replace(member, tls=None, tuning=None), 1 if even else target.weight)
            for member, target in zip(members, spec.services, strict=True)
        )
        upstream = Upstream(origin.ref, 0, members[0].protocol, members[0].tls, blend=shares)
        if spec.validation:
            here = origin.at("validation")
            if protocol != "h2":
                raise PolicyError(here, "SpecError/InconsistentProtocol", "needs the protocol h2")
            reason = "SpecError/TLSUpstreamValidation"
            upstream = verified(upstream, here, spec.validation, self._backends.secrets, reason)
            if upstream.tls:
                tls = replace(upstream.tls, server_name=spec.validation.subject_name)
                upstream = replace(upstream, tls=tls)

        limits = timeouts(origin.at("timeoutPolicy"), spec.timeout_policy, "SpecError")
        if limits.idle is not None:
            findings.warn(origin.at("timeoutPolicy", "idle"), IGNORED_FIELD, "is ignored")
        breakers = spec.circuit_breaker_policy
        upstream = upstream.tuned(
            balancing=connection_balancing(origin, spec.load_balancer_policy, IGNORED_FIELD, findings),
            idle_timeout=limits.idle_connection,
            limits=Limits(*astuple(breakers)) if breakers else self._settings.contour.circuit_breakers,
        )
        return Extension(upstream, limits.response)

    def _member(self, origin: Origin, spec: ExtensionServiceSpec, position: int, protocol: str) -> Upstream:
        origin, target = origin.at("services", position), spec.services[position]
        ref = Ref(Service.kind, origin.ref.namespace, target.name)
        service = self._services.get(ref)
        if service and service.spec.type == "ExternalName":
            message = f"{ref} is of type ExternalName, which an ExtensionService cannot use"
            raise PolicyError(origin.at("name"), "ServiceError/UnsupportedServiceType", message)
        found = self._backends.resolve(origin, ref, target.port, protocol)
        if isinstance(found, Finding) and found.reason == INVALID:
            raise PolicyError.of(found, "TLSError/SecretNotValid")
        if isinstance(found, Finding):
            raise PolicyError.of(found, "ServiceError/ServiceUnresolvedReference")
        return found
