"""nginx's variables in the value of a header, as RoutePolicy writes them."""

import re
from collections.abc import Mapping

from isoline.compile.frontends.ingress_nginx.snippets.conditions import header_of
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.policies.headers import has_variables

VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w*))", re.ASCII)
_VARIABLES = {
    **dict.fromkeys(("host", "http_host", "best_http_host", "server_name"), "REQ(:authority)"),
    **dict.fromkeys(("scheme", "pass_access_scheme"), "REQ(x-forwarded-proto)"),
    **dict.fromkeys(("req_id", "request_id"), "REQ(x-request-id)"),
    **dict.fromkeys(("remote_addr", "proxy_protocol_addr"), "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT"),
    # The list that nginx makes of this starts with whatever the client says.
    "proxy_add_x_forwarded_for": "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT",
    "request_uri": "REQ(x-envoy-original-path?:path)",
    "request_method": "REQ(:method)",
    "content_type": "REQ(content-type)",
    "server_protocol": "PROTOCOL",
    "server_addr": "DOWNSTREAM_LOCAL_ADDRESS_WITHOUT_PORT",
    "msec": "START_TIME(%s.%3f)",
    "hostname": "HOSTNAME",
    "upstream_addr": "UPSTREAM_REMOTE_ADDRESS",
    "ssl_protocol": "DOWNSTREAM_TLS_VERSION",
    "ssl_cipher": "DOWNSTREAM_TLS_CIPHER",
    "ssl_session_id": "DOWNSTREAM_TLS_SESSION_ID",
    "ssl_client_s_dn": "DOWNSTREAM_PEER_SUBJECT",
    "ssl_client_i_dn": "DOWNSTREAM_PEER_ISSUER",
    "ssl_client_serial": "DOWNSTREAM_PEER_SERIAL",
    "ssl_client_fingerprint": "DOWNSTREAM_PEER_FINGERPRINT_1",
    "ssl_client_escaped_cert": "DOWNSTREAM_PEER_CERT",
}


def translated(value: str, constants: Mapping[str, str]) -> str:
    """`constants` are the variables whose values are known when the rule is built."""

    def one(found: re.Match[str]) -> str:
        name = (found[1] or found[2]).lower()
        if name in constants:
            return constants[name]
        if name in _VARIABLES:
            return f"%{_VARIABLES[name]}%"
        if header := header_of(f"${name}"):
            return f"%REQ({header})%"
        raise SnippetError(f"it uses ${name:.40}")

    if has_variables(value):
        raise SnippetError("a header has text that Envoy would read as a variable")
    return VARIABLE.sub(one, value)
