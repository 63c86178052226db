"""Every object that runs one Gateway's Envoy. They share one name."""

import json

from isoline.api.isoline.parameters import Autoscaling, ParametersSpec, ScalingPolicy, ServicePolicy
from isoline.model.gateways import CLUSTER, Proxy
from isoline.provision.metadata import Json, guarded_metadata, object_metadata, selector, workload_name
from isoline.provision.pod import Installation, drain_delay, pod_template, without_unset
from isoline.render.bootstrap.bootstrap import credential_files

API_VERSIONS = {
    "ServiceAccount": "v1",
    "ConfigMap": "v1",
    "Deployment": "apps/v1",
    "DaemonSet": "apps/v1",
    "Service": "v1",
    "HorizontalPodAutoscaler": "autoscaling/v2",
    "PodDisruptionBudget": "policy/v1",
}
DEFAULT_REPLICAS = 2
_LONGEST_MIN_READY = 30
"""The slowest default health check, of AWS's Network Load Balancer, must pass 3 times, 10 s apart."""


def manifests(
    proxy: Proxy, parameters: ParametersSpec, installation: Installation, trust_bundle: str
) -> dict[str, Json]:
    """By kind, in the order in which to create them."""
    metadata = object_metadata(proxy)
    bodies: dict[str, Json] = {
        "ServiceAccount": {
            "metadata": metadata | guarded_metadata(proxy, parameters),
            "automountServiceAccountToken": False,
        },
        "ConfigMap": {"data": trust_data(trust_bundle)},
    }
    pods = {
        "selector": {"matchLabels": selector(proxy.gateway)},
        "template": pod_template(proxy, parameters, installation),
        "minReadySeconds": min(drain_delay(parameters), _LONGEST_MIN_READY),
    }
    scaling = parameters.scaling_policy or ScalingPolicy()
    bodies |= _daemon_set(pods) if scaling.every_node else _deployment(proxy, pods, scaling)
    if proxy.ports and not proxy.service_refusal:  # A Service cannot be without a port.
        policy = service_policy(proxy, parameters)
        annotations = metadata["annotations"] | (policy.annotations or {})
        spec = _service(proxy, policy)
        bodies["Service"] = {"metadata": metadata | {"annotations": annotations}, "spec": spec}
    return {
        kind: {"apiVersion": api_version, "kind": kind, "metadata": metadata} | bodies[kind]
        for kind, api_version in API_VERSIONS.items()
        if kind in bodies
    }


def trust_data(trust_bundle: str) -> dict[str, str]:
    """The ConfigMap's files. None of them is secret."""
    return {name: json.dumps(content) for name, content in credential_files(trust_bundle).items()}


def _daemon_set(pods: Json) -> dict[str, Json]:
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "10%"}}
    return {"DaemonSet": {"spec": pods | {"updateStrategy": strategy}}}


def _deployment(proxy: Proxy, pods: Json, scaling: ScalingPolicy) -> dict[str, Json]:
    strategy = {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}}
    # Left unset, the number of replicas depends on the live object: see `writes`.
    spec = pods | without_unset(
        {"replicas": scaling.replicas, "strategy": strategy, "revisionHistoryLimit": 2}
    )
    budget = {"selector": pods["selector"], "maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    bodies = {"Deployment": {"spec": spec}, "PodDisruptionBudget": {"spec": budget}}
    if scaling.autoscaling:
        bodies["HorizontalPodAutoscaler"] = {"spec": _autoscaler(proxy, scaling.autoscaling)}
    return bodies


def _autoscaler(proxy: Proxy, autoscaling: Autoscaling) -> Json:
    target = {"type": "Utilization", "averageUtilization": autoscaling.cpu_percent}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "name": workload_name(proxy.gateway)}
    return {
        "scaleTargetRef": deployment,
        "minReplicas": autoscaling.min_replicas or min(DEFAULT_REPLICAS, autoscaling.max_replicas),
        "maxReplicas": autoscaling.max_replicas,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }


def service_policy(proxy: Proxy, parameters: ParametersSpec) -> ServicePolicy:
    """A Gateway that restricts the routability of every address gets no load balancer and no node port."""
    requests, policy = proxy.address_requests, parameters.service_policy or ServicePolicy()
    if not requests or any(each.is_unrestricted for each in requests) or policy.type == "ClusterIP":
        return policy
    # The annotations go too: some controllers make a load balancer for them, whatever the Service's type.
    return ServicePolicy(type="ClusterIP", ip_families=policy.ip_families)


def _service(proxy: Proxy, policy: ServicePolicy) -> Json:
    ports = [
        {
            "name": f"{port.transport.lower()}-{port.number}",
            "protocol": str(port.transport),
            "port": port.number,
            "targetPort": port.bound,
        }
        for port in sorted(proxy.ports)
    ]
    spec: Json = {"type": policy.type or "LoadBalancer", "selector": selector(proxy.gateway), "ports": ports}
    cluster_ips = [
        each.value for each in proxy.address_requests if each.value and each.routability == CLUSTER
    ]
    if policy.ip_families:
        spec["ipFamilies"] = list(policy.ip_families)
        spec["ipFamilyPolicy"] = "RequireDualStack" if len(policy.ip_families) > 1 else "SingleStack"
    elif any(":" in address for address in (*proxy.addresses, *cluster_ips)):
        spec["ipFamilyPolicy"] = "PreferDualStack"
    if cluster_ips:
        spec["clusterIP"] = cluster_ips[0]
    if spec["type"] != "ClusterIP":
        spec["externalTrafficPolicy"] = policy.external_traffic_policy or "Local"
    if spec["type"] == "LoadBalancer":
        # Never `externalIPs`: nothing checks those, so they could capture the traffic to any address.
        spec["loadBalancerIP"] = proxy.addresses[0] if proxy.addresses else None
        spec["loadBalancerClass"] = policy.load_balancer_class
        spec["loadBalancerSourceRanges"] = policy.source_ranges
    return without_unset(spec)
