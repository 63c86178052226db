"""Short ways to write RoutePolicies, parents and children."""

from tests.support.documents import GROUP, document, route, rule
from tests.support.features import filter_

EVERYONE = {"allowedRoutes": {"namespaces": {"from": "All"}}}


def policy(name="policy", **spec):
    return document("isoline.dev/v1alpha1", "RoutePolicy", name, spec=spec)


def target(name="gateway", kind="Gateway", section=None):
    return {"group": GROUP, "kind": kind, "name": name} | ({"sectionName": section} if section else {})


def attached(name="baseline", *targets, created=None, **spec):
    """A policy on these targets, or on the Gateway."""
    spec["targetRefs"] = list(targets or [target()])
    return document("isoline.dev/v1alpha1", "RoutePolicy", name, created=created, spec=spec)


def setting(**headers):
    """A headers policy. None removes a header."""
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return {
        "set": [{"name": name, "value": value} for name, value in named.items() if value is not None],
        "remove": [name for name, value in named.items() if value is None],
    }


def uses(name="policy"):
    return filter_("ExtensionRef", group="isoline.dev", kind="RoutePolicy", name=name)


def ruled(backend=None, prefix=None, by="policy", filters=(), **fields):
    """A rule that names a policy."""
    return rule(backend, prefix, filters=[uses(by), *filters], **fields)


def parent_ref(name="parent", section="shop", kind="HTTPRoute", namespace="default"):
    named = {"sectionName": section} if section else {}
    return {"group": GROUP, "kind": kind, "name": name, "namespace": namespace, **named}


def child(name, *rules, kind="HTTPRoute", **spec):
    spec.setdefault("parentRefs", [parent_ref(kind=kind)])
    return route(name, *rules, kind=kind, **spec)


def addresses(*cidrs, source="Peer"):
    return [{"cidr": cidr, "source": source} for cidr in cidrs]
