"""Who is told of a certificate that Envoy refuses, with a whole controller and a real Envoy."""

from cryptography.hazmat.primitives.asymmetric import rsa

from tests.envoy.controller.test_ready import redirect
from tests.support import ingress
from tests.support.api_server import in_event_loop, until
from tests.support.documents import backend, gateway, https, route
from tests.support.pki import Certificate
from tests.support.replicas import fleet
from tests.support.servers import free_ports

UNCHECKED_KEY_PAIRS = """
from isoline.compile.resolve.certificates import Certificates
from isoline.model.gateways import KeyPair
def unchecked(self, ref):
    data = self._objects.find(ref).data
    return KeyPair(data["tls.crt"], data["tls.key"])
Certificates._key_pair = unchecked
"""


@in_event_loop
async def test_a_refused_certificate_is_reported_on_its_users_until_it_is_mended(tmp_path):
    def events():
        found = (each for key, each in f.server.objects.items() if key[0] == "events")
        return [(each["involvedObject"]["name"], each["message"].partition(":")[0]) for each in found]

    names = ("good", "bad")
    too_short = Certificate("*.example.com", key=rsa.generate_private_key(65537, 1024))
    old = ingress.host("old.example.com", ingress.path("a"))
    async with fleet(tmp_path) as f:
        f.server.served["v1"].add("events")
        f.apply(
            [Certificate("*.example.com").secret("good"), too_short.secret("bad"), backend("a", 8080)],
            gateway(*(https(name, name, hostname=f"{name}.example.com") for name in names)),
            [route(name, redirect(name), hostnames=[f"{name}.example.com"]) for name in names],
            ingress.ingress("old", old, ingressClassName="isoline", tls=ingress.tls("bad", old["host"])),
        )
        await f.start_envoy("envoy", await f.start_replica(free_ports(80, 443), UNCHECKED_KEY_PAIRS))
        await f.becomes("Gateway/gateway", "Refused", "secret default/bad", listener="bad")
        await f.becomes("Gateway/gateway", "Ready", listener="good")
        await f.becomes("HTTPRoute/good", "Ready")
        await f.becomes("HTTPRoute/bad", "Pending", "refuses secret default/bad")
        await until(lambda: ("old", "Envoy refuses secret default/bad") in events())

        f.apply(Certificate("*.example.com").secret("bad"))
        await f.becomes("Gateway/gateway", "Ready")
        await f.becomes("HTTPRoute/bad", "Ready")
