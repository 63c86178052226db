"""Random sites in all three APIs, and requests that probe their corners."""

from random import Random

from isoline.analyze.simulate.requests import Request
from tests.support import documents as d
from tests.support import policies as p
from tests.support.generate import HOSTNAMES, NAMESPACES, PATHS, SERVICES
from tests.support.generate_ingress import IngressGenerator
from tests.support.httpproxy import Issuer, extension, provider
from tests.support.ingress import extension_service

IDLE = "team/three"
"""It has no endpoints."""
PAGE = "error page "
"""How each begins."""
SERVED = [f"{namespace}/{name}" for namespace in ("default", "team") for name in SERVICES]

_REGEXES = ["/a.*", "/[ab]/b", "/a(/[a-z]+)?", "(?i)/AB?", ".*/b/?", r"/b/\d{1,2}", "/a%C3%a9.*"]
_ODD_PATHS = [
    *(
        "/a/b/c",
        "/a/b/",
        "/b/b",
        "/b/12",
        "/A",
        "/abc",
        "/new",
        "/shop.Cart/Add",
        "/shop.Cart/List",
        "/x/Add",
    ),
    *("//a", "/a//b", "//", "/b/../a", "/a/./b/..", "/%61", "/a/%2e%2e/b", "/a/..;x/b", "/a;x", "/a\\b"),
    *(
        "/a%2fb",
        "/a%2F..%2Fb",
        "/a%5cb",
        "/;x%2fa;%2Fb",
        "/a;%2fx/b",
        "/a/%00",
        "/a/{b}",
        "/a/%zz",
        *("/a%c3%A9", "/a%C3%a9/b"),
        "/%%32e",
        "/.well-known/acme-challenge/x",
    ),
]
_QUERIES = ["", "", "", "?q=1", "?q=2", "?q=3&q=1", "?x&q=12", "?q", "?", "?Q=1", "?q=%31"]
_EXCEPTED_KINDS = ("HTTPRoute", "GRPCRoute", "TLSRoute", "HTTPProxy", "Ingress")
_ISSUER = Issuer()
_BEARER = _ISSUER.bearer()["authorization"]
_LIMIT_SERVICES = {
    "up": {"extensionService": "limits"},
    "down": {"extensionService": "idle"},
    "down-and-open": {"extensionService": "idle", "failOpen": True},
}


def echo_name(service):
    return service.replace("/", "-")


class Sites(IngressGenerator):
    """With `steady`, no rule splits its requests, so each request always gets the same answer."""

    def __init__(self, random, port_of=lambda _: 8080, steady=False, limits_port=8081):
        super().__init__(random)
        self._port_of, self._steady, self._limits_port = port_of, steady, limits_port

    def fixtures(self):
        secret = next(each for each in self.basics() if each["kind"] == "Secret")
        for namespace in "default", "team":
            yield secret | {"metadata": {"name": "tls", "namespace": namespace}}
            yield _ISSUER.secret(f"{namespace}/keys")
            yield d.document(
                "v1", "ConfigMap", f"{namespace}/pages", data={each: PAGE + each for each in "ab"}
            )
        yield from (
            *extension("limits", self._limits_port),
            d.service("idle"),
            extension_service("idle", "idle"),
        )
        for name, service in _LIMIT_SERVICES.items():
            spec = {"rateLimitServicePolicy": service}
            yield d.document("isoline.dev/v1alpha1", "GatewayParameters", name, spec=spec)
        for name in SERVED:
            protocol = {"appProtocol": "kubernetes.io/h2c"} if name.endswith("two") else {}
            yield from d.backend(name, self._port_of(echo_name(name)), **protocol)[: 1 if name == IDLE else 2]

    def site(self):
        """The Gateway comes first."""
        makers = [self.http_route] * 3 + [self.grpc_route, self.ingress, self.proxy, self.proxy]
        makers = self.pick([makers, makers, [self.http_route, self.grpc_route], [self.ingress, self.proxy]])
        objects = [
            self.gateway(),
            self.tls_route(),
            self.child_proxy(),
            *self.some(self.route_policy, 3, least=2),
        ]
        objects += self.family() if self.random.random() < 0.3 else []
        objects += [self.pick(makers)() for _ in range(self.random.randint(3, 12))]
        return [*objects[:-1], *self.attached_policies(objects), objects[-1]]

    def attached_policies(self, objects):
        """For some sites, policies at every layer. Their draws leave the rest of the site alone."""
        outer, self.random = self.random, Random(repr(objects))
        routes = [each for each in objects if each["kind"] in _EXCEPTED_KINDS]
        count = self.pick([0, 0, 2, 4, 6])
        policies = [self.attached_policy(f"attached-{each}", routes) for each in range(count)]
        makers = [self.page_policy, self.body_policy]
        policies += [self.attached_policy(f"more-{each}", routes, makers) for each in range(2 * count)]
        self.random = outer
        return policies

    def attached_policy(self, name, routes, makers=()):
        def section(route):
            names = (
                [each.get("name") for each in route["spec"]["rules"]] if route["kind"] == "HTTPRoute" else []
            )
            return self.pick([None, *names])

        def exception(route):
            named = {"kind": route["kind"], **{key: route["metadata"][key] for key in ("namespace", "name")}}
            return named | ({"sectionName": part} if (part := section(route)) else {})

        namespace, target = "default", p.target(section=self.pick([None, None, "http", "https", "x"]))
        if (route := self.pick(routes))["kind"] in ("HTTPRoute", "GRPCRoute"):
            namespace = route["metadata"]["namespace"]
            target = p.target(route["metadata"]["name"], route["kind"], section(route))
        makers = makers or [
            self.address_policy,
            self.token_policy,
            self.cors_policy,
            *[self.settings_policy] * 4,
        ]
        exceptions = self.some(lambda: exception(self.pick(routes)), 4)
        spec = self.pick(makers)() | self.maybe(0.03, ipDenyPolicy=p.addresses("typo"))
        return p.attached(f"{namespace}/{name}", target, created=self.age(), exceptions=exceptions, **spec)

    def settings_policy(self):
        headers = {self.pick(["x_tier", "x_layer"]): self.pick([None, "1", "2", "%REQ(x-tier)%"])}
        headers |= self.maybe(0.1, host="inner.example.com")
        return {"requestHeadersPolicy": p.setting(**headers)} | self.maybe(
            0.3, timeoutPolicy={"response": "10s"}, retryPolicy={"count": 2}
        )

    def page_policy(self):
        statuses = self.random.sample([400, 401, 403, 404, 413, 421, 500, 503], 5)
        page = {"statuses": statuses, "configMap": {"name": "pages", "key": self.pick(["a", "b", "absent"])}}
        return {"errorPagePolicy": {"pages": [page]}}

    def body_policy(self):
        return {"requestBodyPolicy": {"maxBytes": self.pick([10, 20])}}

    def edited(self, site):
        """With a few objects added, removed or changed."""
        site = list(site)
        for _ in range(self.random.randint(1, 2)):
            position, other = self.random.randrange(1, len(site)), self.site()
            match self.random.randrange(8):
                case 0:
                    site[0] = other[0]
                case 1:
                    del site[position]
                case 2 | 3:
                    site.append(other[-1])
                case _:
                    twins = [each for each in other if each["kind"] == site[position]["kind"]]
                    site[position] = self._crossed(site[position], self.pick(twins or [site[position]]))
        return site

    def _crossed(self, one, other):
        if isinstance(one, dict) and isinstance(other, dict) and one and self.random.random() < 0.9:
            key = self.pick([key for key in one if key not in ("apiVersion", "kind", "metadata")])
            return one | {key: self._crossed(one[key], other.get(key, one[key]))}
        if isinstance(one, list) and one and other and self.random.random() < 0.9:
            position = self.random.randrange(len(one))
            return [*one[:position], self._crossed(one[position], self.pick(other)), *one[position + 1 :]]
        return other

    def gateway(self):
        everyone = {"allowedRoutes": {"namespaces": {"from": "All"}}}
        passthrough = d.listener(
            "tls", 443, "TLS", hostname="*.example.org", tls={"mode": "Passthrough"}, **everyone
        )
        listeners = [
            d.listener(**everyone),
            d.https(**everyone, **self.maybe(hostname="*.example.com")),
            passthrough,
        ]
        for name, hostname in zip("xy", self.hostnames(), strict=False):
            listeners.append(self.pick([d.listener, d.https])(name, hostname=hostname, **everyone))
        parameters = {
            "group": "isoline.dev",
            "kind": "GatewayParameters",
            "name": self.pick(["up", *_LIMIT_SERVICES]),
        }
        return d.gateway(*listeners, **self.maybe(0.8, infrastructure={"parametersRef": parameters}))

    def route(self, kind, *rules, **spec):
        parent = {
            "name": "gateway",
            "namespace": "default",
            **self.maybe(0.15, sectionName=self.pick(["http", "x"])),
        }
        return d.route(
            self.name("route", 8), *rules, kind=kind, created=self.age(), parentRefs=[parent], **spec
        )

    def family(self):
        """A route that delegates one rule, and its children."""
        spec = {"delegationPolicy": p.EVERYONE} | self.maybe(0.2, **self.address_policy())
        match = self.match() | {"path": {"type": "PathPrefix", "value": self.pick(["/", "/a", "/b"])}}
        filters = [p.uses("open"), *self.some(self.header_filter, 1)]
        rule = d.rule(self.pick([None, "one"]), name="shop", matches=[match], filters=filters)
        children = [p.child(self.name("child"), *self.some(self.rule, 3, least=1)) for _ in range(2)]
        return [p.policy("open", **spec), d.route("parent", rule, hostnames=self.hostnames()), *children]

    def tls_route(self):
        names = [self.pick(["a.example.org", "*.example.org"])]
        return self.route("TLSRoute", d.rule(self.pick([*SERVICES, "absent"])), hostnames=names)

    def grpc_route(self):
        route = super().grpc_route()
        del route["spec"]["rules"][0]["backendRefs"][1 if self._steady else 2 :]
        return route

    def backend_ref(self):
        return d.backend_ref(self.pick([*SERVICES, *SERVICES, "absent"]))

    def match(self):
        regex = {"type": "RegularExpression", "value": self.pick(_REGEXES)}
        host = {"name": "Host", "value": self.pick(["any.example.com", "a.example.com:8080"])}
        escaped = {"type": self.pick(["Exact", "PathPrefix"]), "value": "/a%c3%a9"}
        return (
            super().match()
            | self.maybe(0.05, path=escaped)
            | self.maybe(0.1, path=regex)
            | self.maybe(0.03, headers=[host])
        )

    def any_filter(self):
        http = {"path": "/auth", "allowedResponseHeaders": ["x-user"]}
        auth = {"backendRef": self.backend_ref(), "protocol": "HTTP", "http": http}
        policy = {"group": "isoline.dev", "kind": "RoutePolicy", "name": f"policy-{self.random.randrange(2)}"}
        others = [
            {"type": "ExternalAuth", "externalAuth": auth},
            {"type": "ExtensionRef", "extensionRef": policy},
        ]
        return self.pick([self.plain_filter(), self.plain_filter(), self.header_filter(), self.pick(others)])

    def rule(self):
        backends = self.some(lambda: self.weighted(self.plain_filter), 1 if self._steady else 3, least=1)
        timeouts = {"request": "10s", **self.maybe(backendRequest="5s")}
        return (
            self.plain_rule()
            | self.maybe(0.4, filters=self.some(self.any_filter), backendRefs=[self.backend_ref()])
            | self.maybe(0.3, backendRefs=backends)
            | self.maybe(0.1, timeouts=timeouts)
            | self.maybe(0.1, retry={"attempts": 2})
            | self.maybe(0.1, sessionPersistence=self.session())
        )

    def address_policy(self):
        networks = [
            {"source": self.pick(["Peer", "Remote"]), "cidr": self.pick(["127.0.0.0/8", "10.0.0.0/8"])}
        ]
        return {self.pick(["ipAllowPolicy", "ipDenyPolicy"]): networks}

    def token_policy(self):
        return {"jwtProviders": [provider(default=True, **self.maybe(forwardJWT=True))]}

    def limit_policy(self):
        tier = [{"name": "x-tier", "exact": "1"}]
        entries = [
            {"genericKey": {"value": "all"}},
            {"remoteAddress": {}},
            {"requestHeader": {"headerName": "x-tier", "descriptorKey": "tier"}},
            {
                "requestHeaderValueMatch": {
                    "headers": tier,
                    "value": "1",
                    "expectMatch": self.pick([True, False]),
                }
            },
        ]
        descriptors = self.some(lambda: {"entries": self.some(lambda: self.pick(entries), least=1)}, least=1)
        return {"rateLimitPolicy": {"global": {"descriptors": descriptors}}}

    def cors_policy(self):
        return {"corsPolicy": {"allowOrigin": [self.pick(["*", r"https://a\..*"])], "allowMethods": ["GET"]}}

    def answer_policy(self):
        return {"directResponsePolicy": {"statusCode": self.pick([204, 404, 503])}}

    def route_policy(self):
        makers = [
            self.address_policy,
            self.token_policy,
            self.limit_policy,
            self.cors_policy,
            self.answer_policy,
        ]
        return p.policy(self.name("policy", 2), **self.pick(makers)())

    def conditions(self):
        path = self.pick(
            [{"prefix": self.pick(PATHS)}] * 3 + [{"exact": self.pick(PATHS)}, {"regex": "/[ab]/b"}]
        )
        header = self.pick(
            [
                *({kind: "1"} for kind in ("exact", "notexact", "contains", "notcontains", "regex")),
                *({kind: True} for kind in ("present", "notpresent")),
                {"notexact": "1", "treatMissingAsEmpty": True},
                {"contains": "GOLD", "ignoreCase": True},
            ]
        )
        query = self.pick(
            [*({kind: "1"} for kind in ("exact", "prefix", "suffix", "contains")), {"present": True}]
        )
        pseudo = [{"name": ":authority", "contains": "a.ex"}, {"name": ":scheme", "exact": "https"}]
        header = self.pick([{"name": "x-tier", **header}] * 8 + pseudo)
        others = [{"header": header}, {"queryParameter": {"name": "q", **query}}]
        return [path, *(each for each in others if self.random.random() < 0.25)]

    def header_policy(self):
        value = self.pick(["1", "50%", "was:%REQ(x-tier)%", "%REQ(x-tier?origin):4%", "%CONTOUR_NAMESPACE%"])
        host = {"name": "Host", "value": self.pick(["example.net", "www.example.net", "%REQ(x-tier)%"])}
        headers = [self.pick([{"name": self.pick(["x-tier", "x-new"]), "value": value}] * 3 + [host])]
        return {"requestHeadersPolicy": self.maybe(0.8, set=headers) | self.maybe(remove=["x-tier"])}

    def proxy_service(self):
        return (
            self.backend_ref()
            | self.maybe(weight=self.random.randrange(3))
            | self.maybe(0.2, **self.header_policy())
        )

    def proxy_route(self):
        replacement = [{"replacement": self.pick(["/", "/new", "/new/"])}]
        forward = (
            {"services": self.some(self.proxy_service, 1 if self._steady else 2, least=1)}
            | self.maybe(pathRewritePolicy={"replacePrefix": replacement})
            | self.maybe(**self.header_policy())
            | self.maybe(enableWebsockets=True)
        )
        redirect = (
            self.maybe(scheme=self.pick(["http", "https"]))
            | self.maybe(hostname="example.net")
            | self.maybe(port=self.pick([80, 8443]))
            | self.pick([{}, {"path": "/new"}, {"prefix": "/new"}])
        )
        action = self.pick([forward] * 5 + [{"requestRedirectPolicy": redirect}, self.answer_policy()])
        return {
            "conditions": self.conditions(),
            **action,
            **self.maybe(permitInsecure=True),
            **self.maybe(0.1, **self.address_policy()),
            **self.maybe(0.3, **self.limit_policy()),
        }

    def proxy(self):
        secure = {"tls": {"secretName": "tls"}} | self.maybe(0.3, **self.token_policy())
        host = {"fqdn": self.pick(HOSTNAMES)} | self.maybe(0.5, **secure)
        host |= self.maybe(0.1, **self.address_policy()) | self.maybe(0.2, **self.cors_policy())
        host |= self.maybe(0.3, **self.limit_policy())
        include = {
            "name": "child",
            "namespace": self.pick(NAMESPACES),
            "conditions": [{"prefix": self.pick(PATHS)}],
        }
        spec = {
            "virtualhost": host,
            "routes": self.some(self.proxy_route, 4, least=1),
            **self.maybe(includes=[include]),
        }
        return d.document(
            "projectcontour.io/v1", "HTTPProxy", self.name("proxy"), created=self.age(), spec=spec
        )

    def child_proxy(self):
        spec = {"routes": self.some(self.proxy_route, least=1)}
        return d.document("projectcontour.io/v1", "HTTPProxy", f"{self.pick(NAMESPACES)}/child", spec=spec)

    def probe(self):
        """Some requests come over a TLS connection that was made for another name."""
        names = [
            *(name.replace("*", "any") for name in HOSTNAMES),
            "p.q.example.com",
            "a.example.org",
            "other.net",
        ]
        name, tls = self.pick(names), self.random.random() < 0.4
        server_name = self.pick([name] * 8 + [self.pick(names), ""]) if tls else ""
        authority = self.pick(
            [name] * 8 + [name.upper(), f"{name}:8080", f"{name}:80", f"{name}:443", f"{name}."]
        )
        method, headers = self.pick(
            [(self.pick(["GET", "POST"]), ())] * 12
            + [
                ("POST", (("content-type", "application/grpc"),)),
                ("POST", (("content-type", "application/grpc+proto"),)),
                ("GET", (("connection", "upgrade"), ("upgrade", "websocket"))),
                ("GET", (("connection", "upgrade"), ("upgrade", self.pick(["TLS/1.2", "h2c"])))),
                ("OPTIONS", (("access-control-request-method", "GET"),)),
                (
                    "OPTIONS",
                    (("access-control-request-method", "POST"), ("access-control-request-headers", "x-tier")),
                ),
                (
                    "GET",
                    (
                        ("x-forwarded-for", "10.0.0.1"),
                        ("x-forwarded-proto", "https"),
                        ("x-envoy-internal", "1"),
                    ),
                ),
                ("GET", (("x-user", "a"), ("x_user", "b"), ("x_forwarded_for", "c"), ("x-isoline-x", "d"))),
                ("GET", (("x_tier", "a"), ("x.set", "b"), ("x_other", "c"), ("x-other", "d"))),
                ("GET", (("x-isoline-chain", "*"), ("x-request-id", "mine"), ("authorization", "Bearer x"))),
            ]
        )
        if self.random.random() < 0.4:
            headers += (("x-tier", self.pick(["1", "1", "2", "12", "golden", ""])),)
        if self.random.random() < (0.8 if method == "OPTIONS" else 0.1):
            headers += (("origin", self.pick(["https://a.example.com", "https://other.net"])),)
        target = self.pick(self.pick([PATHS, _ODD_PATHS])) + self.pick(_QUERIES)
        if "authorization" not in dict(headers) and self.random.random() < 0.4:
            if self.random.random() < 0.6:
                headers += (("authorization", _BEARER),)
            else:
                target += f"{'&' if '?' in target else '?'}access_token={_BEARER.removeprefix('Bearer ')}"
        if method == "POST" and "content-type" not in dict(headers):
            headers += (("content-length", Random(target + authority).choice(["10", "11", "20", "21"])),)
        return Request(
            "https" if tls else "http", 443 if tls else 80, authority, server_name, target, method, headers
        )
