"""The world that fuzzed objects land in: something for each to refer to, and a bystander."""

import copy
import functools
import os

from isoline.api.decode import decode
from isoline.model.reports import Severity
from tests.support import documents as d
from tests.support import features as f
from tests.support.fuzz.shapes import Shapes, leaves
from tests.support.pki import Certificate
from tests.support.world import World

SEED = int(os.environ.get("FUZZ_SEED", "0"))
EFFORT = int(os.environ.get("FUZZ_EFFORT", "1"))
BYSTANDER = "bystander.net"
_ATTEMPTS = 30


@functools.cache
def _certificate():
    return Certificate("*.example.com")


def _seeds(port):
    """A small valid object, for the kinds of which the required fields alone would do nothing."""
    services = [{"name": "one", "port": 80}]
    ingress_backend = {"service": {"name": "one", "port": {"number": 80}}}
    ingress_paths = [{"path": "/", "pathType": "Prefix", "backend": ingress_backend}]
    secret = _certificate().secret("one")
    secret["stringData"]["ca.crt"] = _certificate().pem
    own_class = {"gatewayClassName": "one", "listeners": [d.https(port=444, secret="one")]}
    return [
        d.backend("one", port),
        secret,
        _certificate().config_map("one"),
        d.gateway_api("GatewayClass", "one", controllerName="isoline.dev/gateway-controller"),
        d.gateway_api("Gateway", "one", **own_class),
        f.listener_set("one", d.https(secret="one", hostname="set.example.com"), parent="isoline"),
        [
            d.route("one", d.rule("one"), kind=kind, parentRefs=[{"name": "isoline"}], **hosts)
            for kind, hosts in {
                "HTTPRoute": {"hostnames": ["http.example.com"]},
                "GRPCRoute": {"hostnames": ["grpc.example.com"]},
                "TLSRoute": {"hostnames": ["a.example.org"]},
                "TCPRoute": {},
                "UDPRoute": {},
            }.items()
        ],
        f.tls_policy("one", "one", caCertificateRefs=[f.core_ref("ConfigMap", "one")]),
        f.traffic_policy("one", "one", retryConstraint={}),
        f.xbackend("localhost", port, "one"),
        f.telemetry_policy("one", target="one", collector="one"),
        f.trust_bundle(_certificate().pem, "one"),
        d.document(
            "networking.k8s.io/v1", "Ingress", "one", spec={"rules": [{"http": {"paths": ingress_paths}}]}
        ),
        d.document(
            "projectcontour.io/v1",
            "HTTPProxy",
            "one",
            spec={
                "virtualhost": {"fqdn": "proxy.example.com", "tls": {"secretName": "one"}},
                "routes": [{"services": services}],
            },
        ),
        d.document("projectcontour.io/v1alpha1", "ExtensionService", "one", spec={"services": services}),
    ]


def _surroundings(port, bystander_port):
    everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
    passthrough = d.listener("tls", 443, "TLS", hostname="*.example.org", tls={"mode": "Passthrough"})
    streams = [passthrough, d.listener("tcp", 9000, "TCP"), d.listener("udp", 9000, "UDP")]
    parent = [{"name": "isoline", "namespace": "default"}]
    policy = {"group": "isoline.dev", "kind": "RoutePolicy", "name": "one"}
    users = [
        d.rule(None, "/external", backendRefs=[f.xbackend_ref("one")]),
        d.rule("one", "/policy", filters=[{"type": "ExtensionRef", "extensionRef": policy}]),
    ]
    return [
        d.gateway(
            d.listener(**everyone),
            d.https(**everyone),
            *streams,
            name="isoline",
            allowedListeners={"namespaces": {"from": "All"}},
        ),
        _certificate().secret(),
        d.route("users", *users, parentRefs=parent, hostnames=["users.example.com"]),
        d.route("aside/bystander", d.rule("bystander"), parentRefs=parent, hostnames=[BYSTANDER]),
        d.backend("aside/bystander", bystander_port),
    ]


class Scene(World):
    """Every fuzzed object is named `one`, and so is everything that it refers to."""

    def __init__(self, port=8080, bystander_port=8081):
        self.seeds = {seed["kind"]: seed for seed in d.flatten(_seeds(port))}
        self.seeds["Service"]["spec"]["ports"].append({"name": "udp", "port": 80, "protocol": "UDP"})
        self.documents = [_surroundings(port, bystander_port), list(self.seeds.values())]
        super().__init__(self.documents)

    def seed(self, kind, random):
        bare = d.document(kind.group_version(), kind.kind, "one")
        return copy.deepcopy(self.seeds.get(kind.kind)) or Shapes(random, kind).grafted(bare, ())

    def errors(self, document):
        self.put(document)
        report = self.model.reports.get(decode(document).ref)
        return [each for each in (report.findings if report else ()) if each.severity is Severity.ERROR]

    def grow(self, kind, random):
        """For each field of the kind, a document that has it, and whether the compiler finds it valid.

        Valid documents are often built upon, so that features meet.
        """
        latest = seed = self.seed(kind, random)
        fields = [leaf for leaf in leaves(kind) if leaf.trail[-2:] not in _IDENTITY]
        for leaf in random.sample(fields, len(fields)):
            for attempt in range(_ATTEMPTS):
                shapes = Shapes(random, kind, richness=0.15 * (attempt % 4))
                document = shapes.grafted(latest if attempt == 0 else seed, leaf.trail)
                if valid := not self.errors(document):
                    latest = document
                    break
            yield leaf, document, valid


_IDENTITY = (("metadata", "name"), ("metadata", "namespace"))
