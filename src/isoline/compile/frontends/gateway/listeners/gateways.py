"""Which Gateways are ours, and whether each is valid apart from its listeners."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.gateway.gateway import Gateway, GatewayClass, GatewayInfrastructure
from isoline.api.gateway.shared import LocalObjectReference
from isoline.api.isoline.effective_parameters import effective, refused_fields
from isoline.api.isoline.parameters import (
    ClientAddressPolicy,
    GatewayParameters,
    ParametersSpec,
    ServicePolicy,
)
from isoline.api.isoline.service_keys import refused_keys
from isoline.compile.findings import blockers, is_under, is_within_item
from isoline.compile.front_end import Inputs
from isoline.compile.resolve.reference_grants import kind_name
from isoline.identity import GATEWAY_CONTROLLER, Ref, format_field
from isoline.model.gateways import ClientAddress
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, warning

LISTENERS = ("spec", "listeners")
_OF_THE_WORKLOAD = (
    ("metadata",),
    *(("spec", key) for key in ("scalingPolicy", "resources", "placementPolicy", "imagePolicy")),
    *(("spec", key) for key in ("overloadPolicy", "drainPolicy", "tenantPolicy")),
    *(("spec", "servicePolicy", key) for key in ("type", "externalTrafficPolicy", "loadBalancerClass")),
    *(("spec", "servicePolicy", key) for key in ("sourceRanges", "annotations")),
)
"""The fields of GatewayParameters that do not bear on what Envoy is sent."""


class Parameters(Record, frozen=True):
    ref: Ref | None = None
    spec: ParametersSpec | None = None
    errors: tuple[Finding, ...] = ()
    """With errors, `ref` and `spec` are set only if the errors concern the workload alone."""

    @property
    def is_unreadable(self) -> bool:
        return bool(self.errors) and self.spec is None


class OurGateway(Record, frozen=True):
    resource: Gateway
    rejections: tuple[Finding, ...]
    class_parameters: Ref | None
    parameters: Ref | None
    client_address: ClientAddress
    ipv6: bool
    client_certificate: Ref | Finding | None
    service_refusal: Finding | None
    """Why its Service is not written. The Gateway is accepted all the same, so its routing goes on."""
    http3: bool | Finding
    """A finding says why it is off though asked for."""


class Gateways:
    def __init__(self, inputs: Inputs) -> None:
        graph, self._objects = inputs.graph, inputs.objects
        self._references, self._settings = inputs.references, inputs.settings
        self.ours = graph.map(self._objects.of(Gateway), self._gateway)
        self.client_certificates = graph.map(self.ours, _usable_client_certificate)
        self.defaults = graph.group(self.ours, _by_default_scope)

    def is_our_class(self, gateway_class: GatewayClass) -> bool:
        return self._settings.all_classes or gateway_class.spec.controller_name == GATEWAY_CONTROLLER

    def class_parameters(self, gateway_class: GatewayClass) -> Parameters:
        reference = gateway_class.spec.parameters_ref
        if reference is None or gateway_class.spec.controller_name != GATEWAY_CONTROLLER:
            return Parameters()  # Another controller's parameters mean nothing to us.
        origin = Origin(gateway_class.ref, ("spec", "parametersRef"))
        return self._parameters(origin, reference, reference.namespace)

    def _gateway(self, ref: Ref, gateway: Gateway) -> OurGateway | None:
        settings = self._settings
        gateway_class = self._objects.get(GatewayClass, "", gateway.spec.gateway_class_name)
        is_ours = self.is_our_class(gateway_class) if gateway_class else settings.from_files
        if not is_ours or settings.only_gateway not in (None, ref):
            return None
        origin = Origin(ref, ("spec",))
        inherited = self.class_parameters(gateway_class) if gateway_class else Parameters()
        is_foreign = gateway_class and gateway_class.spec.controller_name != GATEWAY_CONTROLLER
        own = Parameters() if is_foreign else self._own_parameters(gateway, inherited)
        rejections = [each for each in blockers(gateway) if not is_within_item(each.origin.field, LISTENERS)]
        is_guess = bool(rejections) or inherited.is_unreadable or own.is_unreadable
        for each in inherited.errors:
            message = f"{each.origin.ref} is not accepted: {each}"
            rejections.append(Finding(origin.at("gatewayClassName"), each.reason, message))
        rejections += (*own.errors, *self._address_errors(gateway))
        spec = effective(inherited.spec, own.spec)
        policy = spec.client_address_policy or ClientAddressPolicy()
        client_address = replace(_client_address(policy, settings.contour.client_address), is_guess=is_guess)
        ipv6 = spec.serves_ipv6 or any(":" in (each.value or "") for each in gateway.spec.addresses)
        ipv6 |= settings.contour.ipv6 and ref == settings.contour.default_gateway
        certificate = self._client_certificate(gateway)
        is_managed = gateway_class and not is_foreign and settings.only_gateway is None
        refusal = _service_refusal(gateway, inherited, own) if is_managed and not rejections else None
        http3 = _http3(origin, spec, client_address)
        return OurGateway(
            gateway,
            tuple(rejections),
            inherited.ref,
            own.ref,
            client_address,
            ipv6,
            certificate,
            refusal,
            http3,
        )

    def _own_parameters(self, gateway: Gateway, inherited: Parameters) -> Parameters:
        reference = gateway.spec.infrastructure and gateway.spec.infrastructure.parameters_ref
        if not reference:
            return Parameters()
        origin = Origin(gateway.ref, ("spec", "infrastructure", "parametersRef"))
        own = self._parameters(origin, reference, gateway.metadata.namespace)
        if own.spec and (refused := refused_fields(inherited.spec, own.spec)):
            fields = ", ".join(map(format_field, refused))
            message = f"{own.ref} sets {fields}, which the class does not allow"
            errors = own.errors or (Finding(origin, "InvalidParameters", message),)
            return Parameters(own.ref, _for_listeners(own.spec), errors)
        return own

    def _parameters(
        self, origin: Origin, reference: LocalObjectReference, namespace: str | None
    ) -> Parameters:
        ref = Ref(GatewayParameters.kind, namespace or "", reference.name)
        parameters = self._objects.of(GatewayParameters).get(ref)
        missing = None
        if (reference.group, reference.kind) != (GatewayParameters.group, GatewayParameters.kind):
            wanted = kind_name(GatewayParameters.group, GatewayParameters.kind)
            message = f"must name a {wanted}, not {kind_name(reference.group, reference.kind)}"
        elif not namespace:
            message = "must give the namespace of the GatewayParameters"
        elif parameters is None:
            message, missing = f"{ref} does not exist", ref
        elif errors := blockers(parameters):
            message = f"{ref} is invalid: {errors[0]}"
            if all(any(is_under(each.origin.field, path) for path in _OF_THE_WORKLOAD) for each in errors):
                return Parameters(ref, parameters.spec, (Finding(origin, "InvalidParameters", message),))
        else:
            return Parameters(ref, parameters.spec)
        return Parameters(errors=(Finding(origin, "InvalidParameters", message, missing),))

    def _address_errors(self, gateway: Gateway) -> Iterator[Finding]:
        for position, address in enumerate(gateway.spec.addresses):
            if address.type != "IPAddress":
                origin = Origin(gateway.ref, ("spec", "addresses", position, "type"))
                message = "only addresses of type IPAddress can be asked for"
                yield Finding(origin, "UnsupportedAddress", message)

    def _client_certificate(self, gateway: Gateway) -> Ref | Finding | None:
        tls = gateway.spec.tls
        if not (tls and tls.backend and tls.backend.client_certificate_ref):
            return None
        origin = Origin(gateway.ref, ("spec", "tls", "backend", "clientCertificateRef"))
        reference = tls.backend.client_certificate_ref
        return self._references.key_pair(origin, reference, "InvalidClientCertificateRef", for_backend=True)


def _for_listeners(spec: ParametersSpec) -> ParametersSpec:
    """What listeners take from parameters. Every class allows it."""
    service = ServicePolicy(ip_families=(spec.service_policy or ServicePolicy()).ip_families)
    return ParametersSpec(
        client_address_policy=spec.client_address_policy,
        protocol_policy=spec.protocol_policy,
        service_policy=service,
    )


def _service_refusal(gateway: Gateway, inherited: Parameters, own: Parameters) -> Finding | None:
    """Leaving such a key out will not do: it may be what keeps the load balancer private."""
    infrastructure = gateway.spec.infrastructure or GatewayInfrastructure()
    policy = own.spec and own.spec.service_policy
    keys = *infrastructure.labels, *infrastructure.annotations, *((policy and policy.annotations) or ())
    if not (refused := refused_keys(keys, inherited.spec)):
        return None
    message = (
        f"the Service is neither created nor changed, since {', '.join(refused)} could claim an address or "
        "a DNS name; list the domain in the class's tenantPolicy.metadataDomains"
    )
    return Finding(Origin(gateway.ref, ("spec", "infrastructure")), "NoResources", message)


def _client_address(policy: ClientAddressPolicy, configured: ClientAddress) -> ClientAddress:
    return ClientAddress(
        configured.proxy_protocol if policy.proxy_protocol is None else policy.proxy_protocol,
        configured.trusted_hops if policy.trusted_hops is None else policy.trusted_hops,
        trusted_networks=policy.trusted_networks or (),
        header=(policy.header or "").lower(),
    )


def _http3(origin: Origin, spec: ParametersSpec, client_address: ClientAddress) -> bool | Finding:
    """QUIC would bypass a proxy in front, or hide the client behind it. Address lists would then not hold."""
    if client_address.is_guess or not (spec.protocol_policy and spec.protocol_policy.http3):
        return False
    if client_address != ClientAddress():
        message = "HTTP/3 stays off, because QUIC cannot take a client's address from a proxy in front"
        return warning(origin, message)
    return True


def _usable_client_certificate(_: Ref, gateway: OurGateway) -> Ref | None:
    return gateway.client_certificate if isinstance(gateway.client_certificate, Ref) else None


def _by_default_scope(ref: Ref, gateway: OurGateway) -> Iterator[tuple[str, Ref]]:
    if gateway.resource.spec.default_scope == "All":
        yield "All", ref
