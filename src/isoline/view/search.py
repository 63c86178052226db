"""Finds routes by words, by a host that they serve, or by a URL."""

from contextlib import suppress

from isoline.analyze.simulate.matching import matches
from isoline.analyze.simulate.requests import Request, parse_request
from isoline.model.matching.hostnames import ANY_HOST, covers
from isoline.view.topology import RouteNode


def routes_with(word: str, routes: list[RouteNode]) -> list[RouteNode]:
    """Keeps their order, except that those with a rule for a URL's path come first."""
    text = word.casefold()
    if (request := _as_request(word)) is None:
        return [each for each in routes if text in each.text]
    hostname = request.hostname

    def names_it(route: RouteNode) -> bool:
        return any(name != ANY_HOST and covers(name, hostname) for name in route.served_hostnames)

    found = [each for each in routes if text in each.text or names_it(each)]
    found = found or [each for each in routes if ANY_HOST in each.served_hostnames]
    return found if request.target == "/" else sorted(found, key=lambda each: not _takes(each, request))


def _as_request(word: str) -> Request | None:
    with suppress(ValueError):
        request = parse_request(word)
        if "://" in word or "." in request.hostname:
            return request
    return None


def _takes(route: RouteNode, request: Request) -> bool:
    return any(
        matches(rule.match, request) for each in route.rules if isinstance(each, tuple) for rule in each
    )
