"""A location as it is served over HTTP and over HTTPS: the redirect between them, and each one's defaults."""

from collections.abc import Iterator

from msgspec.structs import replace

from isoline.api.isoline.redirects import RedirectPolicy
from isoline.compile.frontends.ingress_nginx.defaults import Defaults
from isoline.compile.frontends.ingress_nginx.locations import Location, Source
from isoline.compile.frontends.ingress_nginx.paths import before
from isoline.compile.frontends.ingress_nginx.redirects import answering
from isoline.compile.frontends.ingress_nginx.servers import Server, Servers
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.rules import Forward, Redirect, Retry

_THREE_TRIES = Retry(2)
_ASKED_OVER_HTTP = ValueMatch("x-forwarded-proto", ValueKind.EXACT, "http")


class Schemes:
    def __init__(self, source: Source, defaults: Defaults, servers: Servers) -> None:
        self._defaults, self._servers, self._annotations = defaults, servers, source.annotations
        annotations, secure = source.annotations, source.inputs.default_gateway.ports().secure
        self._is_forced = annotations.boolean("force-ssl-redirect")
        self._redirects = annotations.boolean("ssl-redirect", True)
        shows_port = annotations.boolean("use-port-in-redirects")
        self._to_https = RedirectPolicy(
            status_code=defaults.redirect_status,
            scheme="https",
            port=secure.number if secure and shows_port else None,
            remove_trailing_slash=not (annotations.boolean("preserve-trailing-slash") or shows_port),
        )

    def of(self, server: Server, location: Location) -> Iterator[Location]:
        location = _with_retries(location)
        if location.plain and (redirect := self._redirect(server, location)):
            if self._defaults.is_behind_proxy:  # It may have taken the request over TLS.
                match = replace(location.match, headers=(*location.match.headers, _ASKED_OVER_HTTP))
                redirect = replace(redirect, match=match, rank=before(location.rank))
            else:
                location = replace(location, plain=False)
            yield self._over(False, redirect)
        if location.plain:
            yield self._over(False, location)
        if location.secure:
            yield self._over(True, location)

    def _redirect(self, server: Server, location: Location) -> Location | None:
        """nginx makes its other redirects first."""
        if isinstance(location.action, Redirect) or location.answers_first:
            return None
        if location.path.startswith(self._defaults.without_redirect):
            return None
        if not (self._is_forced or (self._redirects and self._has_certificate(server))):
            return None
        origin = self._annotations.origin("force-ssl-redirect" if self._is_forced else "ssl-redirect")
        return answering(location, origin, self._to_https)

    def _has_certificate(self, server: Server) -> bool:
        if server.has_tls:
            return True
        wildcard = self._servers.get(f"*.{server.hostname.partition('.')[2]}")
        return wildcard is not None and wildcard.has_tls

    def _over(self, tls: bool, location: Location) -> Location:
        specs, spared = self._defaults.by_scheme[tls] + location.specs, location.spared
        if isinstance(location.action, Redirect):
            spared += tuple(each for each in specs if not each.on_redirects)
            specs = tuple(each for each in specs if each.on_redirects)
        return replace(location, specs=specs, spared=spared, plain=not tls, secure=tls)


def _with_retries(location: Location) -> Location:
    action = location.action
    if (
        not isinstance(action, Forward)
        or action.retry
        or any(each.spec.retry_policy for each in location.specs)
    ):
        return location
    return replace(location, action=replace(action, retry=_THREE_TRIES))
