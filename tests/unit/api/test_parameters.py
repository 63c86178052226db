import pytest

from isoline.api.isoline.effective_parameters import effective, refused_fields
from isoline.api.isoline.parameters import size_in_bytes
from isoline.identity import format_field
from tests.support.parameters import read_parameters, spec


@pytest.mark.parametrize(
    ("text", "field"),
    [
        ("scalingPolicy: {replicas: 2, everyNode: true}", "scalingPolicy"),
        ("scalingPolicy: {replicas: 0, autoscaling: {maxReplicas: 3}}", "scalingPolicy"),
        (
            "scalingPolicy: {autoscaling: {minReplicas: 4, maxReplicas: 3}}",
            "scalingPolicy.autoscaling.maxReplicas",
        ),
        ("resources: {limits: {memory: 512MB}}", "resources.limits.memory"),
        ("servicePolicy: {sourceRanges: []}", "servicePolicy.sourceRanges"),
        ("servicePolicy: {sourceRanges: [192.0.2.1]}", "servicePolicy.sourceRanges[0]"),
        ("servicePolicy: {ipFamilies: [IPv4, IPv4]}", "servicePolicy.ipFamilies[1]"),
        ("servicePolicy: {externalIPs: [192.0.2.1]}", "servicePolicy.externalIPs"),
    ],
)
def test_a_bad_field_is_named(text, field):
    assert [format_field(problem.field) for problem in read_parameters(text).problems] == [f"spec.{field}"]


def test_sizes_are_read_as_kubernetes_reads_them():
    assert [*map(size_in_bytes, ("1k", "2M", "1.5Gi", "64Mi"))] == [1000, 2_000_000, 3 << 29, 64 << 20]


def test_a_gateway_overrides_its_class_field_by_field_but_scaling_and_resources_whole():
    of_class = spec("""
        scalingPolicy: {autoscaling: {maxReplicas: 9}}
        resources: {limits: {memory: 1Gi}}
        clientAddressPolicy: {proxyProtocol: true, trustedHops: 2}
        servicePolicy: {annotations: {scheme: internal}}
        drainPolicy: {delaySeconds: 30}
    """)
    of_gateway = spec("""
        scalingPolicy: {replicas: 2}
        resources: {requests: {memory: 2Gi}}
        clientAddressPolicy: {proxyProtocol: false}
        servicePolicy: {annotations: {scheme: public, team: shop}}
    """)
    assert effective(of_class, of_gateway) == spec("""
        scalingPolicy: {replicas: 2}
        resources: {requests: {memory: 2Gi}}
        clientAddressPolicy: {proxyProtocol: false, trustedHops: 2}
        servicePolicy: {annotations: {scheme: internal, team: shop}}
        drainPolicy: {delaySeconds: 30}
    """)


STRICT_CLASS = """
placementPolicy: {nodeSelector: {pool: tenants}}
servicePolicy: {type: ClusterIP, sourceRanges: [10.0.0.0/8], loadBalancerClass: example.com/internal}
"""


@pytest.mark.parametrize(
    ("text", "field", "permission"),
    [
        ("imagePolicy: {image: mine}", "imagePolicy", "Image"),
        ("imagePolicy: {pullSecrets: [theirs]}", "imagePolicy", "Image"),
        ("placementPolicy: {tolerations: [{operator: Exists}]}", "placementPolicy.tolerations", "Scheduling"),
        ("placementPolicy: {priorityClassName: high}", "placementPolicy.priorityClassName", "Scheduling"),
        ("placementPolicy: {nodeSelector: {}}", "placementPolicy.nodeSelector", "Scheduling"),
        ("servicePolicy: {type: NodePort}", "servicePolicy.type", "Exposure"),
        ("servicePolicy: {sourceRanges: [0.0.0.0/0]}", "servicePolicy.sourceRanges", "Exposure"),
        ("servicePolicy: {loadBalancerClass: public}", "servicePolicy.loadBalancerClass", "Exposure"),
    ],
)
def test_a_privilege_needs_the_classs_consent(text, field, permission):
    strict, wish = spec(STRICT_CLASS), spec(text)
    assert [*map(format_field, refused_fields(strict, wish))] == [f"spec.{field}"]
    assert effective(strict, wish) == strict
    lenient = spec(STRICT_CLASS + f"tenantPolicy: {{allow: [{permission}]}}")
    assert refused_fields(lenient, wish) == []
    assert effective(lenient, wish) != lenient


def test_a_gateway_cannot_give_itself_consent():
    wish = spec("{tenantPolicy: {allow: [Image]}, imagePolicy: {image: mine}}")
    assert refused_fields(None, wish) == [("spec", "tenantPolicy"), ("spec", "imagePolicy")]


def test_what_the_class_leaves_open_is_the_gateways_to_choose():
    assert refused_fields(None, spec(STRICT_CLASS)) == []
