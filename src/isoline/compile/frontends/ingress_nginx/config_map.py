"""Reads the controller's ConfigMap once for all Ingresses, and finds what in it cannot be honoured."""

import ipaddress
import re
from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.kubernetes.core import ConfigMap
from isoline.compile.findings import Findings, PolicyError, blockers
from isoline.compile.frontends.ingress_nginx.annotations import IGNORED, UNSUPPORTED, ControllerSettings
from isoline.compile.frontends.ingress_nginx.defaults import USUAL_BODY_SIZE
from isoline.compile.frontends.ingress_nginx.snippets.addresses import address_list
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Answer, Block, read_block, read_snippet
from isoline.compile.frontends.ingress_nginx.snippets.conditions import listed
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError, parse
from isoline.compile.frontends.ingress_nginx.snippets.translation import translating
from isoline.compile.frontends.ingress_nginx.snippets.variables import translated
from isoline.compile.http_text import is_token
from isoline.compile.objects import Objects
from isoline.compile.policies.body_limit import body_size
from isoline.identity import Ref
from isoline.model.gateways import ClientAddress
from isoline.model.policies.address_filter import Network
from isoline.model.record import Origin

_Networks = list[ipaddress.IPv4Network | ipaddress.IPv6Network]
_NO_PEER = "0.0.0.0/32"
"""Envoy takes the scheme from a header only if it is told of trusted proxies."""
_CONFIGURED = "set {} in isoline's configuration file"
_WITHOUT_EFFECT = {
    "keep-alive": _CONFIGURED.format("timeouts.connection-idle-timeout"),
    "log-format-upstream": _CONFIGURED.format("accesslog-format-string or json-fields"),
    "disable-stream-access-log": _CONFIGURED.format("accesslog-level"),
    "otlp-collector-host": _CONFIGURED.format("tracing"),
    "ssl-ecdh-curve": _CONFIGURED.format("tls.ecdh-curves"),
    "skip-access-log-urls": "all paths are logged",
    "enable-syslog": "Envoy logs to its standard output",
    "enable-ocsp": "no OCSP response is stapled",
    "ssl-reject-handshake": "an unknown name gets the default certificate",
    "bind-address": "Envoy listens on every address of its pod",
    "enable-modsecurity": "without modsecurity-snippet it only logged",
    "main-snippet": "no snippet is run",
    "stream-snippet": "no snippet is run",
}
"""Entries whose loss an operator would notice. Any other that nothing reads is tuning."""
_PROTECTION = re.compile(
    r"(white|deny)list-source-range|block-.+|global-auth-url|(http|server|location)-snippet|force-ssl-redirect"
    r"|ssl-(protocols|ciphers)|(add|hide|proxy-set)-headers|annotation-value-word-blocklist"
    r"|use-(forwarded-headers|proxy-protocol)|enable-real-ip"
)
"""Without the last three, every client has the load balancer's address, which an allow list may admit."""
_DEFINITIONS = ("map", "geo", "upstream", "proxy_cache_path", "limit_req_zone", "limit_conn_zone")
"""These do nothing until a snippet uses them, and no such snippet is translated."""
_ANY_CONSTANTS = dict.fromkeys(
    ("namespace", "ingress_name", "service_name", "service_port", "proxy_host"), ""
)


def entries_of(config_map: ConfigMap) -> dict[str, str]:
    return {key: value.decode(errors="replace") for key, value in sorted(config_map.entries().items())}


def read_config_map(ref: Ref, objects: Objects, is_named: bool) -> ControllerSettings:
    config_map, findings = objects.of(ConfigMap).get(ref), Findings()
    settings = ControllerSettings(Origin(ref, ("data",)), entries_of(config_map) if config_map else {})
    if config_map is None:
        message = "is missing, though ingressNginx.configMap names it and it may hold protections"
        findings.fail(Origin(ref), "ConfigMapNotFound", message, ref)
    else:
        findings.errors += blockers(config_map)
    if not is_named and (key := next(_protections(settings), None)):
        message = "is a protection that would vanish with this ConfigMap; " + _CONFIGURED.format(
            f"ingressNginx.configMap to {ref.namespace}/{ref.name}"
        )
        findings.fail(settings.origin_of(key), UNSUPPORTED, message)
    for key, advice in _WITHOUT_EFFECT.items():
        if settings.text(key).lower() not in ("", "false"):
            findings.warn(settings.origin_of(key), IGNORED, f"has no effect here: {advice}")
    if not settings.boolean("use-http2", True):
        advice = _CONFIGURED.format("default-http-versions")
        findings.warn(settings.origin_of("use-http2"), IGNORED, f"has no effect here: {advice}")
    if settings.boolean("enable-modsecurity") and settings.text("modsecurity-snippet"):
        findings.fail(settings.origin_of("modsecurity-snippet"), UNSUPPORTED, "is not supported")
    for key in "server-snippet", "location-snippet":
        with findings.catching(), translating(settings.origin_of(key)):
            read_snippet(settings.text(key))
    with findings.catching(), translating(settings.origin_of("block-cidrs")):
        settings = replace(
            settings, blocked=address_list(("deny", one) for one in settings.items("block-cidrs"))
        )
    with findings.catching():
        settings = replace(settings, client_address=_client_address(settings, findings))
    blocks = tuple(_blocks(settings, objects, findings))
    return replace(settings, blocks=blocks, errors=tuple(findings.errors), warnings=tuple(findings.warnings))


def _protections(settings: ControllerSettings) -> Iterator[str]:
    """The entries without which some request would be let in, or be trusted more."""
    for key in settings.entries:
        if _PROTECTION.fullmatch(key) and settings.text(key) and settings.boolean(key, True):
            yield key
    if settings.text("annotations-risk-level").lower() not in ("", "high", "critical"):
        yield "annotations-risk-level"
    if 0 < (body_size(settings.text("proxy-body-size")) or 0) < USUAL_BODY_SIZE:
        yield "proxy-body-size"


def _client_address(settings: ControllerSettings, findings: Findings) -> ClientAddress:
    is_proxied, is_forwarded = (
        settings.boolean("use-proxy-protocol"),
        settings.boolean("use-forwarded-headers"),
    )
    source = ClientAddress(
        is_proxied, ignores_scheme=not is_forwarded, scheme_by_port=is_proxied, adds_port=is_forwarded
    )
    if is_proxied:
        source = replace(source, peers=_peers(_proxy_networks(settings)))
    key = "use-forwarded-headers" if is_forwarded else "enable-real-ip"
    if is_proxied and not is_forwarded:
        return replace(source, trusted_networks=(_NO_PEER,))
    if not settings.boolean(key):
        return ClientAddress()
    header = settings.text("forwarded-for-header").lower()
    if header and not header.replace("-", "").isalnum():
        raise PolicyError(settings.origin_of("forwarded-for-header"), UNSUPPORTED, "must name a header")
    source = replace(source, header="" if header == "x-forwarded-for" else header)
    networks = _proxy_networks(settings)
    if trusted := tuple(str(each) for each in networks if each.prefixlen):  # nginx's default is 0.0.0.0/0.
        return replace(source, trusted_networks=trusted)
    message = (
        "would let any client choose its address, so only the nearest proxy is believed; "
        "list your proxies in proxy-real-ip-cidr"
    )
    findings.warn(settings.origin_of(key), IGNORED, message)
    # That proxy speaks through its PROXY header, if it sends one, and passes the client's headers on unread.
    return replace(source, trusted_networks=(_NO_PEER,)) if is_proxied else replace(source, trusted_hops=1)


def _proxy_networks(settings: ControllerSettings) -> _Networks:
    try:
        return [ipaddress.ip_network(each, strict=False) for each in settings.items("proxy-real-ip-cidr")]
    except ValueError:
        message = "must be networks such as 192.0.2.0/24, with commas"
        raise PolicyError(settings.origin_of("proxy-real-ip-cidr"), UNSUPPORTED, message) from None


def _peers(networks: _Networks) -> tuple[Network, ...]:
    """None for nginx's default, which stands for everybody."""
    if set(map(str, networks)) in ({"0.0.0.0/0"}, {"0.0.0.0/0", "::/0"}):
        return ()
    return tuple(
        Network(address=str(each.network_address), prefix_length=each.prefixlen, peer=True)
        for each in networks
    )


def _blocks(
    settings: ControllerSettings, objects: Objects, findings: Findings
) -> Iterator[tuple[Origin, Block]]:
    """The entries that nginx's template puts around every server."""
    for key, variable in ("block-user-agents", "$http_user_agent"), ("block-referers", "$http_referer"):
        with findings.catching(), translating(settings.origin_of(key)):
            if patterns := settings.items(key):
                test = listed(variable, (each.strip("\"'") for each in patterns))
                yield settings.origin_of(key), Block(branches=[((test,), Block(answer=Answer(403)))])
    if hidden := [each.lower() for each in settings.items("hide-headers") if is_token(each)]:
        yield settings.origin_of("hide-headers"), Block(response=dict.fromkeys(hidden, ""))
    if headers := _headers(settings, "add-headers", objects, findings):
        yield settings.origin_of("add-headers"), Block(response=headers)
    if headers := _headers(settings, "proxy-set-headers", objects, findings):
        yield settings.origin_of("proxy-set-headers"), Block(request=headers)
    origin = settings.origin_of("http-snippet")
    with findings.catching(), translating(origin):
        directives = [each for each in parse(settings.text("http-snippet")) if each.name not in _DEFINITIONS]
        if any(each.name == "server" for each in directives):
            findings.warn(origin, IGNORED, "has a server, which is not served")
        if (block := read_block(tuple(each for each in directives if each.name != "server"))) != Block():
            yield origin, block


def _headers(settings: ControllerSettings, key: str, objects: Objects, findings: Findings) -> dict[str, str]:
    """From the ConfigMap that an entry names. One that cannot be set is removed."""
    if not (name := settings.text(key)):
        return {}
    origin, ref = settings.origin_of(key), Ref(ConfigMap.kind, *name.partition("/")[::2])
    if (config_map := objects.of(ConfigMap).get(ref)) is None:
        findings.fail(origin, "ConfigMapNotFound", f"names {ref}, which does not exist", ref)
        return {}
    headers = {}
    for header, value in entries_of(config_map).items():
        try:
            translated(value, _ANY_CONSTANTS)
            headers[header.lower()] = value.strip()
        except SnippetError as error:
            findings.warn(origin, IGNORED, f"cannot set {header}, so it is removed: {error}")
            headers[header.lower()] = ""
    return headers
