"""421 for a request that came over a TLS connection made for another listener.

All chains of a port share its route tables. Each chain writes its own name to an internal header, and
each host's first route turns away the chains that may not reach it.
"""

from isoline.model.gateways import Host
from isoline.model.matching.hostnames import is_wildcard
from isoline.render.protos import Fields
from isoline.render.routes.matches import EVERYTHING

CHAIN_HEADER = "x-isoline-chain"
SERVER_NAME_HEADER = "x-isoline-sni"
# Never empty, because Envoy skips an empty value, and a client's own header would then stand.
CHAIN_HEADERS = {CHAIN_HEADER: "%FILTER_CHAIN_NAME%", SERVER_NAME_HEADER: "=%REQUESTED_SERVER_NAME%"}


def guard_routes(hostname: str, host: Host) -> list[Fields]:
    if not host.chains:
        return []
    allowed = [(CHAIN_HEADER, chain) for chain in host.chains]
    if not host.verifies_clients and not is_wildcard(hostname):
        # Keeps open connections working when the host moves to another listener.
        allowed.append((SERVER_NAME_HEADER, f"={hostname}"))
    none_of = [
        {
            "name": name,
            "string_match": {"exact": value},
            "invert_match": True,
            "treat_missing_header_as_empty": True,
        }
        for name, value in allowed
    ]
    return [
        {
            "name": "misdirected",
            "match": {**EVERYTHING, "headers": none_of},
            "direct_response": {"status": 421},
        }
    ]
