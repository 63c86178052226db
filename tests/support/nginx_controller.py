"""ingress-nginx's Ingresses beside its ConfigMaps. A `_` in a keyword stands for `-`."""

from isoline.compile.settings import ContourSettings, IngressNginxSettings
from isoline.identity import Ref
from tests.support.documents import document
from tests.support.ingress import host, ingress, ingress_class, path, tls

CLASS = ingress_class("nginx", "k8s.io/ingress-nginx")
UNNAMED = {"contour": ContourSettings(class_names=("nginx",))}
NAMED = UNNAMED | {
    "ingress_nginx": IngressNginxSettings(
        config_map=Ref("ConfigMap", "edge", "controller"),
        tcp_services=Ref("ConfigMap", "edge", "tcp"),
        udp_services=Ref("ConfigMap", "edge", "udp"),
    )
}


def config_map(name="edge/controller", /, **entries):
    data = {key.replace("_", "-"): value for key, value in entries.items()}
    return document("v1", "ConfigMap", name, data=data)


def app(name="web", prefix="/", hostname="example.com", to="app", secure=False, created=None, **annotations):
    written = {
        f"nginx.ingress.kubernetes.io/{key.replace('_', '-')}": each for key, each in annotations.items()
    }
    return ingress(
        name,
        host(hostname, path(to, prefix)),
        created=created,
        annotations=written,
        ingressClassName="nginx",
        tls=tls("tls", hostname) if secure else [],
    )
