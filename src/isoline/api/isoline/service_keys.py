"""Labels and annotations with which a Gateway's Service could claim an address or a DNS name."""

import re
from collections.abc import Iterable

from isoline.api.isoline.parameters import ParametersSpec, TenantPolicy

_PROVIDERS = (
    *("cloud.google.com", "gke.io", "oraclecloud.com", "hetzner.cloud", "civo.com", "digitalocean.com"),
    *("metallb.io", "metallb.universe.tf", "cilium.io", "io.cilium", "projectcalico.org", "kube-vip.io"),
    *("purelb.io", "loxilb.io", "kubesphere.io", "k3s.cattle.io", "f5.com", "vmware.com"),
    *("tailscale.com", "ngrok.com", "consul.hashicorp.com"),
)
_BY_NAME = re.compile(r"^service\.|dns|load-?balanc|ipam", re.IGNORECASE)


def refused_keys(keys: Iterable[str], of_class: ParametersSpec | None) -> tuple[str, ...]:
    """The keys that a load balancer or a DNS controller acts on, unless the class lists their domain."""
    listed = ((of_class and of_class.tenant_policy) or TenantPolicy()).metadata_domains
    return tuple(sorted({key for key in keys if is_acted_on(key) and key.rpartition("/")[0] not in listed}))


def is_acted_on(key: str) -> bool:
    domain = key.rpartition("/")[0]
    is_a_providers = any(f".{domain}".endswith(f".{each}") for each in _PROVIDERS)
    return is_a_providers or bool(domain and _BY_NAME.search(key))
