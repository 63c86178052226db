"""ClusterTrustBundle."""

from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Record
from isoline.api.schema.names import SUBDOMAIN
from isoline.api.schema.resource import ObjectMeta, Resource


class BundleMeta(ObjectMeta, frozen=True, kw_only=True):
    name: Annotated[
        str,
        Length(1),
        Pattern(f"(?:[^/%]+:)?{SUBDOMAIN}", "a DNS name, after its signer's name with colons for slashes"),
    ]


class ClusterTrustBundleSpec(Record, frozen=True, kw_only=True):
    trust_bundle: str = ""

    ignored = frozenset({"signerName"})


class ClusterTrustBundle(Resource, frozen=True, kw_only=True):
    group = "certificates.k8s.io"
    versions = ("v1", "v1beta1", "v1alpha1")
    plural = "clustertrustbundles"
    namespaced = False

    metadata: BundleMeta
    spec: ClusterTrustBundleSpec
