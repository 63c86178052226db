"""Sidecars in the model. They take a Gateway's place in its keys, and each Service is a host.

Producer routes are kept once, for all sidecars. A namespace's own key holds only its consumer routes.
"""

from isoline.identity import Ref

MESH = "Mesh"
ALL_SIDECARS = Ref(MESH, "", "sidecars")


def sidecars_in(namespace: str) -> Ref:
    return ALL_SIDECARS._replace(namespace=namespace)


def service_hostname(service: Ref) -> str:
    return f"{service.name}.{service.namespace}.svc"


def hostname_service(hostname: str) -> Ref:
    name, namespace, _ = hostname.rsplit(".", 2)
    return Ref("Service", namespace, name)
