"""Envoy Gateway's policies as dicts."""

from tests.support.documents import GROUP, document


def target(kind, name, section=None):
    return {"group": GROUP, "kind": kind, "name": name} | ({"sectionName": section} if section else {})


def _policy(kind):
    def make(name, *targets, **spec):
        spec |= {"targetRefs": list(targets)} if targets else {}
        return document("gateway.envoyproxy.io/v1alpha1", kind, name, spec=spec)

    return make


security = _policy("SecurityPolicy")
backend_traffic = _policy("BackendTrafficPolicy")
client_traffic = _policy("ClientTrafficPolicy")


def addresses(action, *cidrs):
    return {"action": action, "principal": {"clientCIDRs": list(cidrs)}}


def limit(requests, unit="Hour", **rule):
    return {"rules": [{"limit": {"requests": requests, "unit": unit}, **rule}]}
