"""Answers the AdmissionReview of a new pod with the patch that gives it a sidecar."""

import base64
from ipaddress import ip_network

import msgspec

from isoline.config.keys import Mesh
from isoline.identity import Ref
from isoline.kube.client import Client, Json
from isoline.kube.resource import ApiResource
from isoline.kube.watch import Watch
from isoline.provision import sidecar
from isoline.provision.pod import Installation

_SERVICE_CIDRS = ApiResource("networking.k8s.io/v1", "ServiceCIDR", "servicecidrs", namespaced=False)


class _Pod(msgspec.Struct):
    metadata: Json
    spec: Json


class _Request(msgspec.Struct):
    uid: str
    namespace: str
    object: _Pod


class _Review(msgspec.Struct):
    request: _Request


class Injector:
    """The webhook's selectors choose the namespaces and labels, so every pod that comes here has opted in."""

    def __init__(self, client: Client, installation: Installation, settings: Mesh) -> None:
        self._installation, self._settings = installation, settings
        self._ranges: dict[Ref, list[sidecar.Network]] = {}
        self._watch = Watch(client, _SERVICE_CIDRS, self._observe)

    async def run(self) -> None:
        await self._watch.run()

    def answer(self, body: bytes) -> Json:
        """Raises `msgspec.DecodeError` if the body is not the AdmissionReview of a pod."""
        request = msgspec.json.decode(body, type=_Review).request
        response = {"uid": request.uid} | self._decide(request.object, request.namespace)
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _decide(self, pod: _Pod, namespace: str) -> Json:
        if not sidecar.takes_sidecar(pod.metadata, pod.spec):
            return {"allowed": True}
        if clash := next(sidecar.clashes(pod.spec), None):
            way_out = f"Change that, or label the pod {sidecar.MESH_LABEL}=disabled"
            return _refusal(422, f"{clash}, which isoline's sidecar needs. {way_out}")
        services = sorted({network for each in self._ranges.values() for network in each}, key=str)
        if not (services and self._watch.synced.is_set()):
            return _refusal(503, "isoline has not read the cluster's ServiceCIDRs. Its log says why")
        resources = msgspec.to_builtins(self._settings.resources)
        patch = sidecar.injection(pod.spec, namespace, services, self._installation, resources)
        encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
        return {"allowed": True, "patchType": "JSONPatch", "patch": encoded}

    def _observe(self, ref: Ref, raw: bytes | None) -> None:
        if raw is None:
            del self._ranges[ref]
            return
        networks = (ip_network(each, strict=False) for each in msgspec.json.decode(raw)["spec"]["cidrs"])
        self._ranges[ref] = [each for each in networks if each.version == 4 or self._settings.ipv6]


def _refusal(code: int, message: str) -> Json:
    return {"allowed": False, "status": {"code": code, "message": message}}
