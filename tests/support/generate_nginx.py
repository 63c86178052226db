"""Random Ingresses of ingress-nginx's class, on the hosts of the other APIs' objects."""

from dataclasses import replace

from isoline.compile.settings import IngressNginxSettings
from isoline.identity import Ref
from tests.support import ingress as i
from tests.support.generate import HOSTILE, HOSTNAMES, PATHS, SERVICES
from tests.support.generate_proxy import ON_THE_GATEWAY, ProxyGenerator
from tests.support.nginx_controller import CLASS, config_map

BESIDE_OTHERS = {
    "contour": replace(ON_THE_GATEWAY, class_names=("nginx",)),
    "ingress_nginx": IngressNginxSettings(
        config_map=Ref("ConfigMap", "edge", "controller"), default_certificate=Ref("Secret", "team", "tls")
    ),
}

ANNOTATIONS = {
    "rewrite-target": ["/", "/new/$1", "https://new.example.net/$1"],
    "use-regex": ["true"],
    "ssl-redirect": ["false"],
    "force-ssl-redirect": ["true"],
    "preserve-trailing-slash": ["true"],
    "permanent-redirect": ["https://new.example.net", "/new", "https://$host/new$request_uri"],
    "permanent-redirect-code": ["308", "304"],
    "app-root": ["/a"],
    "server-alias": ["example.com,b.example.com", "*.example.org"],
    "from-to-www-redirect": ["true"],
    "upstream-vhost": ["inner.example.net"],
    "x-forwarded-prefix": ["/a"],
    "proxy-body-size": ["0", "1k"],
    "proxy-read-timeout": ["5"],
    "proxy-connect-timeout": ["5"],
    "allowlist-source-range": ["10.0.0.0/8", "127.0.0.0/8"],
    "server-snippet": ["location /b { return 418; }", "lua"],
}
"""None of them makes Envoy call a server."""
CANARY = {
    "canary-by-header": ["X-Tier"],
    "canary-by-header-value": ["1"],
    "canary-by-header-pattern": ["[12]"],
    "canary-by-cookie": ["tier"],
    "canary-weight": ["100", "30"],
}


class NginxGenerator(ProxyGenerator):
    """For a world with the settings BESIDE_OTHERS."""

    def basics(self):
        return [*super().basics(), CLASS, self.controller_settings()]

    def anything(self):
        makers = [self.nginx_ingress] * 12 + [self.controller_settings, lambda: CLASS]
        return self.spoil(self.pick(makers)()) if self.random.random() < 0.6 else super().anything()

    def controller_settings(self):
        entries = self.maybe(proxy_body_size="2m") | self.maybe(hsts="false") | self.maybe(ssl_redirect="0")
        return config_map(allow_snippet_annotations="true", **entries)

    def nginx_ingress(self):
        is_canary = self.random.random() < 0.25
        choices, share = (CANARY, 0.5) if is_canary else (ANNOTATIONS, 0.1)
        written = {
            name: self.pick(HOSTILE if self.random.random() < 10 * self.hostility else values)
            for name, values in choices.items()
            if self.random.random() < share
        } | ({"canary": "true"} if is_canary else {})
        rules = self.some(self.nginx_rule, least=self.pick([0, 1, 1, 1, 1]))
        return i.ingress(
            self.name("nginx", 4),
            *rules,
            created=self.age(),
            annotations={f"nginx.ingress.kubernetes.io/{name}": value for name, value in written.items()},
            ingressClassName="nginx",
            **self.maybe(0.2 if rules else 1, default=self.pick(SERVICES)),
            **self.maybe(0.4, tls=i.tls(self.pick(["tls", "tls", "absent"]), *self.hostnames())),
        )

    def nginx_rule(self):
        def path():
            text = self.pick([*PATHS, "/", "/", "/a/(.*)", "/[ab]/b$", "/a/(?!b)"])
            return i.path(self.pick(SERVICES), text, self.pick(["Prefix", "Exact", "ImplementationSpecific"]))

        return i.host(self.pick([*HOSTNAMES, *HOSTNAMES[:2] * 2, ""]), *self.some(path, 3, least=1))
