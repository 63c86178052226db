"""XBackend: a host outside the cluster, or the pods that a selector picks."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.backends import BackendTLS, BackendTLSPolicyValidation, XBackend, xbackend_label
from isoline.api.kubernetes.core import XBACKEND_LABEL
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


class CheckedBackend(Record, frozen=True):
    resource: XBackend
    host: str | None = None
    """None for a backend that selects pods."""
    tls: UpstreamTLS | None = None
    rejections: tuple[Finding, ...] = ()


class XBackends:
    def __init__(self, inputs: Inputs, policies: BackendPolicies) -> None:
        self._services, self._policies = inputs.resolvers.services, policies
        self._references, self._settings = inputs.references, inputs.settings
        self._endpoints = inputs.endpoints
        self.all = inputs.graph.map(inputs.objects.of(XBackend), self._read)

    def resolve(
        self, origin: Origin, ref: Ref, port: int | None, protocol: Protocol, findings: RouteFindings
    ) -> Target | Finding:
        backend = self.all.get(ref)
        if backend is None:
            return Finding(origin.at("name"), "BackendNotFound", f"{ref} does not exist", ref)
        findings.use(ref)
        spec = backend.resource.spec
        if backend.rejections:
            return Finding(
                origin.at("name"), "BackendNotFound", f"{ref} is not accepted: {backend.rejections[0]}"
            )
        number = spec.port.value or port
        if number is None:
            return Finding(origin.at("name"), "BackendNotFound", f"{ref} has no port.number")
        if port not in (None, number):
            return Finding(origin.at("port"), "BackendNotFound", f"{ref} has no port {port}; it has {number}")
        if protocol is Protocol.UDP or (protocol is Protocol.HTTP2 and spec.protocol in ("HTTP11", "WSS")):
            return Finding(origin, "UnsupportedProtocol", f"{ref} does not speak this route's protocol")
        if protocol is Protocol.HTTP1 and spec.protocol in ("HTTP2", "H2C", "GRPC"):
            protocol = Protocol.HTTP2
        upstream = Upstream(ref, number, protocol, backend.tls)
        if backend.host is None:
            return replace(self._services.selected(upstream), port_name=spec.port.name or "")
        return Target(replace(upstream, address=Endpoint(backend.host, number)), spec.port.name or "")

    def lacks(self, backend: XBackend) -> Iterator[Finding]:
        """What the backend does without, though it is accepted."""
        ref, spec, settings = backend.ref, backend.spec, self._settings
        if not spec.port.value and not settings.from_files:
            message = (
                "is missing, as after an upgrade of the CRD. Until it is set, a backendRef's port is used"
            )
            yield Finding(Origin(ref, ("spec", "port", "number")), "UnsupportedValue", message)
        is_self_managed = settings.only_gateway and not settings.from_files
        if spec.endpoint_selector and is_self_managed and not self._endpoints.of_xbackend(ref):
            message = (
                "isoline creates no Service when it serves one Gateway. Create one with this selector "
                f"and the label {XBACKEND_LABEL}: {xbackend_label(ref.name)}"
            )
            yield Finding(Origin(ref, ("spec", "endpointSelector")), "UnsupportedValue", message)

    def _read(self, ref: Ref, backend: XBackend) -> CheckedBackend:
        spec, origin = backend.spec, Origin(ref, ("spec",))
        errors = blockers(backend)
        if not errors and not spec.port.value and self._settings.from_files:
            errors.append(Finding(origin.at("port", "number"), "Invalid", "is required"))
        if errors:
            return CheckedBackend(backend, rejections=tuple(errors))
        host = spec.external_hostname.hostname if spec.external_hostname else ""
        verification = self._verification(origin.at("tls"), spec.tls, host)
        errors = [*verification.rejections, *verification.unresolved]
        if not host:
            return CheckedBackend(backend, None, verification.tls, tuple(errors))
        if ip_version(host) or host.endswith(".svc"):
            message = "must be a DNS name outside the cluster"
            errors.append(Finding(origin.at("externalHostname", "hostname"), "Invalid", message))
        elif not self._settings.external_names:
            message = "backends outside the cluster are off; see enableExternalNameService"
            errors.append(Finding(origin.at("externalHostname"), "Invalid", message))
        elif error := self._services.destination_error(host):
            errors.append(Finding(origin.at("externalHostname", "hostname"), "Invalid", error))
        if errors:
            return CheckedBackend(backend, None, rejections=tuple(errors))
        # Without the final dot, a pod's search path would turn `name.namespace` into a Service.
        absolute = host if self._settings.from_files else f"{host}."
        return CheckedBackend(backend, absolute, verification.tls)

    def _verification(self, origin: Origin, tls: BackendTLS | None, host: str) -> Verification:
        if tls is None or tls.mode == "None":
            return Verification(None)
        if not tls.validation and not host:
            return Verification(None, (Finding(origin.at("validation"), "Invalid", "is required"),))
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
