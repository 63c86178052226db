"""What becomes of a request, by Envoy and by `explain` at once."""

from isoline.analyze.explain.explain import explain
from isoline.analyze.simulate.requests import parse_request

NO_CONNECTION = "no connection"


def fate(live, host, path="/", tls=False, sni=None):
    """The name of the Service that answered, else the status, else NO_CONNECTION."""
    try:
        found = live.get(host, path, tls=tls, sni=sni or host).fate
    except OSError:
        found = NO_CONNECTION
    url = f"{'https' if tls else 'http'}://{sni or host}{path}"
    outcomes = explain(live.model, parse_request(url, "GET", [f"Host: {host}"])).outcomes
    explained = [
        each.status or (each.upstream.service.name if each.upstream else NO_CONNECTION) for each in outcomes
    ]
    assert found in explained, (url, host, found, explained)
    return found
