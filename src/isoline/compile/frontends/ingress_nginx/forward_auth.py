"""auth-url and the annotations that go with it, or the ConfigMap's global-auth-url."""

import re
from collections.abc import Container, Iterator
from urllib.parse import parse_qs

from isoline.api.isoline.servers import service_at
from isoline.api.kubernetes.core import ConfigMap
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.access import exempt_clients, has_global_auth
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, is_true
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Block, read_snippet
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.frontends.ingress_nginx.snippets.variables import VARIABLE
from isoline.compile.frontends.ingress_nginx.specs import named_object, read_spec
from isoline.compile.policies.base import INVALID
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.record import Origin
from isoline.model.vouched_headers import FRAMING_HEADERS

_NAMES = (
    *("auth-url", "auth-method", "auth-signin", "auth-signin-redirect-param", "auth-response-headers"),
    *("auth-request-redirect", "auth-always-set-cookie", "auth-snippet"),
)
"""The ConfigMap has each of these too, after `global-`."""
_MORE_HEADERS = "auth-proxy-set-headers"
_URL = re.compile(r"(https?)://(\[[^]]*\]|[^:/?]*)(.*)", re.DOTALL)
_VARIABLES = {
    **dict.fromkeys(("scheme", "pass_access_scheme"), "scheme"),
    **dict.fromkeys(("http_host", "best_http_host"), "host"),
    **dict.fromkeys(("host", "server_name"), "hostname"),
    **dict.fromkeys(("req_id", "request_id"), "header.x-request-id"),
    "request_uri": "path",
    "escaped_request_uri": "escapedPath",
    "request_method": "method",
    "remote_addr": "clientAddress",
    "proxy_add_x_forwarded_for": "header.x-forwarded-for",
}


def forward_auth(source: Source, server: Server) -> Iterator[Spec]:
    annotations, is_global = source.annotations, has_global_auth(source)
    annotations.accept(*_NAMES, _MORE_HEADERS)
    if "auth-url" in annotations:
        values = {name: (annotations.text(name), annotations.origin(name)) for name in _NAMES}
        more = _listed_headers(source)
    elif is_global:
        keys, settings = {name: f"global-{name}" for name in _NAMES}, source.settings
        values, more = {name: (settings.text(key), settings.origin_of(key)) for name, key in keys.items()}, {}
    else:
        for name in *_NAMES, _MORE_HEADERS:
            annotations.ignore(name, "auth-url is not set")
        return
    texts, origin = {name: text for name, (text, _) in values.items()}, values["auth-url"][1]
    url, host = _url(*values["auth-url"], server)
    snippet = _auth_snippet(*values["auth-snippet"])
    headers = {
        "host": host,
        "x-sent-from": "nginx-ingress-controller",
        "x-auth-request-redirect": _translated(*values["auth-request-redirect"]) or "${path}",
        # nginx sends none of these, and a server that got them could decide otherwise.
        **dict.fromkeys(("x-forwarded-host", "x-forwarded-method", "x-forwarded-uri"), ""),
        **({"x-scheme": "${scheme}"} if texts["auth-method"] else {"x-original-uri": ""}),
        **more,
        **{name: _translated(value, values["auth-snippet"][1]) for name, value in snippet.proxied.items()},
    }
    policy = {
        "url": url,
        "method": texts["auth-method"] or "GET",
        "requestHeaders": [
            {"name": name, "value": value} for name, value in headers.items() if name not in FRAMING_HEADERS
        ],
        "identityHeaders": [
            *texts["auth-response-headers"].replace(",", " ").split(),
            *_from_answer(source).values(),
        ],
        "cookiesOnErrors": is_true(texts["auth-always-set-cookie"]),
        "exemptClients": exempt_clients(annotations),
        "timeout": "60s",
        # No public authority signs for a Service, and nginx verifies nothing.
        "skipVerification": url.startswith("https:") and service_at(url) is not None,
    }
    if sign_in := _translated(*values["auth-signin"], empty=snippet.from_auth):
        policy["signInURL"] = _with_way_back(sign_in, texts["auth-signin-redirect-param"] or "rd")
    yield Spec(origin, read_spec(origin, forwardAuthPolicy=policy), on_challenges=False)


def _url(text: str, origin: Origin, server: Server) -> tuple[str, str]:
    """With the Host header to send, which has no port."""
    if not (url := _URL.fullmatch(_translated(text, origin))):
        raise PolicyError(origin, INVALID, "must start with http:// or https://")
    scheme, host, rest = url.groups()
    if "$" in host and is_wildcard(server.hostname):
        raise PolicyError(
            origin, UNSUPPORTED, "would let a client choose the server, on a host with no one name"
        )
    named = re.sub(r"\$\{host(name)?\}", server.hostname, host)
    return f"{scheme}://{named}{rest}", named


def _with_way_back(sign_in: str, parameter: str) -> str:
    query = sign_in.partition("?")[2]
    if parameter in parse_qs(query):
        return sign_in
    return f"{sign_in}{'&' if query else '?'}{parameter}=${{scheme}}://${{host}}${{escapedPath}}"


def _translated(text: str, origin: Origin, empty: Container[str] = ()) -> str:
    """With RoutePolicy's variables in place of nginx's. nginx never fills those that an auth-snippet sets."""

    def variable(found: re.Match[str]) -> str:
        name = (found[1] or found[2]).lower()
        if name in empty:
            return ""
        if name not in _VARIABLES and not name.startswith("http_"):
            raise PolicyError(origin, UNSUPPORTED, f"has the variable ${name:.40}, which is not supported")
        return f"${{{_VARIABLES.get(name) or 'header.' + name[5:].replace('_', '-')}}}"

    return VARIABLE.sub(variable, text)


def _listed_headers(source: Source) -> dict[str, str]:
    if _MORE_HEADERS not in source.annotations:
        return {}
    origin = source.annotations.origin(_MORE_HEADERS)
    ref = named_object(source, source.annotations, _MORE_HEADERS, ConfigMap.kind)
    if (config_map := source.inputs.objects.of(ConfigMap).get(ref)) is None:
        raise PolicyError(origin, INVALID, f"{ref} does not exist", ref)
    return {name.lower(): _translated(value.strip(), origin) for name, value in config_map.data.items()}


def _auth_snippet(text: str, origin: Origin) -> Block:
    try:
        block = read_snippet(text)
        if block != Block(proxied=block.proxied, from_auth=block.from_auth):
            raise SnippetError("only proxy_set_header is understood there")
    except SnippetError as error:
        raise PolicyError(origin, UNSUPPORTED, f"cannot be translated: {error}") from None
    return block


def answer_variables(source: Source) -> dict[str, str]:
    """For each variable that the Ingress's snippet takes from the answer, a header value that gives it."""
    is_asked = "auth-url" in source.annotations or has_global_auth(source)
    return {name: f"%REQ({header})%" * is_asked for name, header in _from_answer(source).items()}


def _from_answer(source: Source) -> dict[str, str]:
    try:
        return read_snippet(source.annotations.text("configuration-snippet")).from_auth
    except SnippetError:
        return {}  # Its translation closes the Ingress.
