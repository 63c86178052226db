"""Short ways to write Gateway API's filters, policies and grants."""

from tests.support.documents import GROUP, backend_ref, document, gateway_api

EXPERIMENTAL_GROUP = "gateway.networking.x-k8s.io"


def filter_(type_, **settings):
    key = {"URLRewrite": "urlRewrite", "CORS": "cors"}.get(type_, type_[0].lower() + type_[1:])
    return {"type": type_, key: settings}


def external_auth(protocol="HTTP", server="auth", forward_body=None, **settings):
    body = {"forwardBody": {"maxSize": forward_body}} if forward_body else {}
    settings = {protocol.lower(): settings, **body}
    return filter_("ExternalAuth", protocol=protocol, backendRef=backend_ref(server), **settings)


def pairs(**headers):
    return [{"name": name.replace("_", "-"), "value": value} for name, value in headers.items()]


def section(name, parent="gateway", **fields):
    return [{"name": parent, "sectionName": name, **fields}]


def core_ref(kind, name, **fields):
    return {"group": "", "kind": kind, "name": name, **fields}


def client_validation(*names, **fields):
    return {"validation": {"caCertificateRefs": [core_ref("ConfigMap", name) for name in names], **fields}}


def tls_policy(name="policy", target="app", created=None, port_name=None, **validation):
    if "wellKnownCACertificates" not in validation:
        validation.setdefault("caCertificateRefs", [core_ref("ConfigMap", "ca")])
    targets = [core_ref("Service", target, **({"sectionName": port_name} if port_name else {}))]
    validation = {"hostname": "app.internal", **validation}
    return gateway_api("BackendTLSPolicy", name, created, targetRefs=targets, validation=validation)


def traffic_policy(name="policy", target="app", created=None, **spec):
    spec = {"targetRefs": [core_ref("Service", target)], **spec}
    return document(
        f"{EXPERIMENTAL_GROUP}/v1alpha1", "XBackendTrafficPolicy", name, created=created, spec=spec
    )


def xbackend(hostname, port, name="outside", **spec):
    spec |= {"type": "ExternalHostname", "externalHostname": {"hostname": hostname}, "port": {"port": port}}
    return document(f"{EXPERIMENTAL_GROUP}/v1alpha1", "XBackend", name, spec=spec)


def selector_backend(port, name="pods", **spec):
    selector = {"type": "EndpointSelector", "endpointSelector": {"matchLabels": {"app": "shop"}}}
    spec = selector | {"port": {"number": port}} | spec
    return document(f"{EXPERIMENTAL_GROUP}/v1alpha1", "XBackend", name, spec=spec)


def telemetry_policy(name="policy", created=None, target="gateway", collector="collector", **tracing):
    if tracing.setdefault("mode", "Enabled") == "Enabled":
        tracing.setdefault("provider", {"backendRef": backend_ref(collector)})
    spec = {"targetRefs": [{"group": GROUP, "kind": "Gateway", "name": target}], "tracing": tracing}
    return document(f"{EXPERIMENTAL_GROUP}/v1alpha1", "XTelemetryPolicy", name, created=created, spec=spec)


def trust_bundle(pem, name="example.com:signer:v1", version="v1"):
    return document(f"certificates.k8s.io/{version}", "ClusterTrustBundle", name, spec={"trustBundle": pem})


def trust_bundle_ref(name="example.com:signer:v1", **fields):
    return {"group": "certificates.k8s.io", "kind": "ClusterTrustBundle", "name": name, **fields}


def xbackend_ref(name="outside", **fields):
    return {"group": EXPERIMENTAL_GROUP, "kind": "XBackend", "name": name, **fields}


def listener_set(name, *listeners, created=None, parent="gateway"):
    reference = {"name": parent, "namespace": "default"}
    return gateway_api("ListenerSet", name, created, parentRef=reference, listeners=list(listeners))


def grant(namespace, from_kind, to_kind, from_namespace="default", **to):
    source = {"group": GROUP, "kind": from_kind, "namespace": from_namespace}
    spec = {"from": [source], "to": [{"group": "", "kind": to_kind, **to}]}
    return gateway_api("ReferenceGrant", f"{namespace}/grant", **spec)
