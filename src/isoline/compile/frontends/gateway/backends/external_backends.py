"""XBackend: a host outside the cluster."""

from msgspec.structs import replace

from isoline.api.gateway.backends import BackendTLS, BackendTLSPolicyValidation, XBackend
from isoline.api.schema.names import ip_version
from isoline.compile.findings import blockers
from isoline.compile.front_end import Inputs
from isoline.compile.frontends.gateway.backends.policies import BackendPolicies, Verification
from isoline.compile.frontends.gateway.route_findings import RouteFindings
from isoline.compile.resolve.services import Target
from isoline.identity import Ref
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding
from isoline.model.upstreams import Endpoint, Protocol, Upstream, UpstreamTLS


class ExternalBackend(Record, frozen=True):
    resource: XBackend
    address: Endpoint | None
    """None if the backend cannot be used."""
    tls: UpstreamTLS | None = None
    rejections: tuple[Finding, ...] = ()


class ExternalBackends:
    def __init__(self, inputs: Inputs, policies: BackendPolicies) -> None:
        self._services, self._policies = inputs.resolvers.services, policies
        self._references, self._settings = inputs.references, inputs.settings
        self.all = inputs.graph.map(inputs.objects.of(XBackend), self._read)

    def resolve(
        self, origin: Origin, ref: Ref, port: int | None, protocol: Protocol, findings: RouteFindings
    ) -> Target | Finding:
        backend = self.all.get(ref)
        if backend is None:
            return Finding(origin.at("name"), "BackendNotFound", f"{ref} does not exist", ref)
        findings.use(ref)
        spec = backend.resource.spec
        if backend.address is None:
            return Finding(
                origin.at("name"), "BackendNotFound", f"{ref} is not accepted: {backend.rejections[0]}"
            )
        if port not in (None, spec.port.port):
            return Finding(
                origin.at("port"), "BackendNotFound", f"{ref} has no port {port}; it has {spec.port.port}"
            )
        if protocol is Protocol.UDP or (protocol is Protocol.HTTP2 and spec.protocol == "HTTP11"):
            return Finding(origin, "UnsupportedProtocol", f"{ref} does not speak this route's protocol")
        if protocol is Protocol.HTTP1 and spec.protocol in ("HTTP2", "H2C"):
            protocol = Protocol.HTTP2
        upstream = Upstream(ref, spec.port.port, protocol, backend.tls, address=backend.address)
        return Target(upstream, spec.port.name or "")

    def _read(self, ref: Ref, backend: XBackend) -> ExternalBackend:
        spec, origin = backend.spec, Origin(ref, ("spec",))
        if (errors := blockers(backend)) or spec.external_hostname is None:
            return ExternalBackend(backend, None, rejections=tuple(errors))
        host = spec.external_hostname.hostname
        verification = self._verification(origin.at("tls"), spec.tls, host)
        errors = [*verification.rejections, *verification.unresolved]
        if ip_version(host) or host.endswith(".svc"):
            message = "must be a DNS name outside the cluster"
            errors.append(Finding(origin.at("externalHostname", "hostname"), "Invalid", message))
        elif not self._settings.external_names:
            message = "backends outside the cluster are off; see enableExternalNameService"
            errors.append(Finding(origin.at("externalHostname"), "Invalid", message))
        elif error := self._services.destination_error(host):
            errors.append(Finding(origin.at("externalHostname", "hostname"), "Invalid", error))
        if errors:
            return ExternalBackend(backend, None, rejections=tuple(errors))
        # Without the final dot, a pod's search path would turn `name.namespace` into a Service.
        absolute = host if self._settings.from_files else f"{host}."
        return ExternalBackend(backend, Endpoint(absolute, spec.port.port), verification.tls)

    def _verification(self, origin: Origin, tls: BackendTLS | None, host: str) -> Verification:
        if tls is None or tls.mode == "None":
            return Verification(None)
        validation = tls.validation or BackendTLSPolicyValidation(hostname=host)
        verification = self._policies.verification(origin.at("validation"), validation)
        if not verification.tls or not tls.client_certificate_ref:
            return verification
        secret = self._references.key_pair(
            origin.at("clientCertificateRef"),
            tls.client_certificate_ref,
            "InvalidClientCertificateRef",
            for_backend=True,
        )
        if isinstance(secret, Finding):
            return Verification(None, (secret,))
        return Verification(replace(verification.tls, client_certificate=secret))
