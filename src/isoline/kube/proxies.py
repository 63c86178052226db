"""Which proxy leads to the API server. These are Go's rules, so that isoline goes where kubectl goes."""

import ipaddress
import re
from collections.abc import Mapping

from yarl import URL

from isoline.kube.errors import CredentialsError
from isoline.kube.kubeconfig import Cluster

SOCKS_SCHEMES = ("socks5", "socks5h")
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:]+)):(\d+)")


def proxy_for(cluster: Cluster, environ: Mapping[str, str]) -> URL | None:
    if cluster.proxy_url:
        return _parse("proxy-url", cluster.proxy_url)
    server = URL(cluster.server)
    name = f"{server.scheme.upper()}_PROXY"
    proxy, exempt = (environ.get(each) or environ.get(each.lower(), "") for each in (name, "NO_PROXY"))
    if not proxy or cluster.is_local or any(_exempts(each, server) for each in exempt.lower().split(",")):
        return None
    return _parse(name, proxy if "://" in proxy else f"http://{proxy}")


def _parse(source: str, text: str) -> URL:
    """The text stays out of the message: it may hold a password."""
    try:
        url = URL(text)
        if url.host and url.scheme in ("http", "https", *SOCKS_SCHEMES):
            return url
    except ValueError:
        pass
    raise CredentialsError(f"{source} must be an http://, https:// or socks5:// URL")


def _exempts(entry: str, server: URL) -> bool:
    """Whether an entry of NO_PROXY covers the server. The standard library's matcher knows no CIDR."""
    entry, host = entry.strip(), server.raw_host or ""
    if entry == "*":
        return True
    if with_port := _HOST_AND_PORT.fullmatch(entry):
        if int(with_port[3]) != server.port:
            return False
        entry = with_port[1] or with_port[2]
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        domain = entry.removeprefix("*.").removeprefix(".")
        return bool(domain) and (host == entry or host.endswith(f".{domain}"))
    try:
        return address in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        return False
