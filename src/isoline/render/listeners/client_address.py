"""How the connection manager learns a client's address from the proxies in front."""

from envoy.extensions.http.original_ip_detection.xff.v3.xff_pb2 import XffConfig

from isoline.model.gateways import ClientAddress
from isoline.model.rules import Template
from isoline.render.protos import Fields, extension
from isoline.render.routes.headers import headers_to_add

_FORWARDED_FOR, _SCHEME = "x-forwarded-for", "x-forwarded-proto"
_EDGE_ONLY = "x-envoy-(?:external-address|decorator-operation|downstream-service-.*|original-.*)"
"""Envoy removes these only where it counts hops."""


def detection(source: ClientAddress) -> Fields:
    if not source.trusted_networks:
        return {"use_remote_address": {"value": True}, "xff_num_trusted_hops": source.trusted_hops}
    cidrs = [
        {"address_prefix": str(each.network_address), "prefix_len": {"value": each.prefixlen}}
        for each in source.networks()
    ]
    config = XffConfig(xff_trusted_cidrs={"cidrs": cidrs}, skip_xff_append={"value": False})
    return {"original_ip_detection_extensions": [extension("envoy.http.original_ip_detection.xff", config)]}


def early_mutations(source: ClientAddress, port: int) -> list[Fields]:
    mutations: list[Fields] = []
    if source.trusted_networks:
        mutations.append({"remove_on_match": {"key_matcher": {"safe_regex": {"regex": _EDGE_ONLY}}}})
    if source.header:
        (copy,) = headers_to_add([(_FORWARDED_FOR, Template(("", f"REQ({source.header})", "")))])
        mutations += [{"remove": _FORWARDED_FOR}, {"append": copy}]
    if source.ignores_scheme:
        mutations.append({"remove": _SCHEME})
    if source.scheme_by_port:  # An empty value changes nothing.
        (scheme,) = headers_to_add(
            [(_SCHEME, Template(("", "CEL(destination.port == 443 ? 'https' : '')", "")))]
        )
        mutations.append({"append": scheme})
    if source.adds_port:
        number = Template(("", "DOWNSTREAM_LOCAL_PORT", "")) if source.proxy_protocol else str(port)
        mutations += (
            {"append": each} for each in headers_to_add([("x-forwarded-port", number)], "ADD_IF_ABSENT")
        )
    return mutations
