"""RoutePolicy's OpenID Connect login. The docstrings are the CRD's descriptions."""

from typing import Annotated

import msgspec

from isoline.api.contour.shared import UpstreamValidation
from isoline.api.isoline.access import ClaimHeader
from isoline.api.schema.declarations import Length, Pattern, Record, RefersTo, Unique
from isoline.api.schema.names import DNSName
from isoline.identity import FieldPath

_Issuer = Annotated[str, Length(1, 1024), Pattern('https?://[!"$->@-~]+', "a URL without a query")]
_Origin = Annotated[str, Length(1, 300), Pattern('https?://[!"$-.0->@-~]+', "a URL without a path")]
_ClientID = Annotated[str, Length(1, 256), Pattern("[!-~]+", "printable ASCII, without spaces")]
_Scope = Annotated[str, Length(1, 256), Pattern("[!-~]+", "printable ASCII, without spaces")]


class OIDCPolicy(Record, frozen=True, kw_only=True):
    """Requires users to log in at an OpenID Connect provider.

    Register https://HOST/.isoline/login/NAMESPACE/POLICY/callback there as the redirect URI.
    """

    issuer: _Issuer
    """The provider's URL, exactly as its tokens have it. Envoy discovers the endpoints from it."""
    client_id: _ClientID = msgspec.field(name="clientID")
    """The ID that the provider has given this application."""
    secret_name: Annotated[DNSName, RefersTo("Secret")]
    """A Secret of the same namespace, whose entry client-secret has the application's secret."""
    scopes: Annotated[tuple[_Scope, ...], Length(0, 32), Unique()] = ("email", "profile")
    """The scopes to ask for besides openid, by default email and profile. Some providers give a refresh token
    only for offline_access."""
    claim_headers: Annotated[tuple[ClaimHeader, ...], Length(0, 32)] = ()
    """Claims to pass on to the backend."""
    forward_access_token: bool = False
    """Pass the access token on to the backend, in the Authorization header."""
    additional_origins: Annotated[tuple[_Origin, ...], Length(0, 4), Unique()] = ()
    """Other origins that Envoy may call, if the token or UserInfo endpoint is not at the issuer's."""
    validation: UpstreamValidation | None = None
    """Verifies the provider's certificate against a private CA."""

    def urls(self) -> list[tuple[FieldPath, str]]:
        """All that Envoy may call, each with its field."""
        others = ((("additionalOrigins", n), url) for n, url in enumerate(self.additional_origins))
        return [(("issuer",), self.issuer), *others]
