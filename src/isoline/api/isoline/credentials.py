"""RoutePolicy's API keys and passwords. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Record, RefersTo
from isoline.api.schema.names import DNSName

HeaderName = Annotated[str, Length(1, 256), Pattern("[-_A-Za-z0-9]+", "letters, digits, '-' and '_'")]
Networks = Annotated[tuple[Annotated[str, Length(1, 64)], ...], Length(0, 1024)]
_Realm = Annotated[str, Length(0, 256), Pattern(r"[ !#-\[\]-~]*", 'printable ASCII, without " and \\')]


class APIKeyPolicy(Record, frozen=True, kw_only=True):
    """Requires an API key from a Secret."""

    secret_name: Annotated[DNSName, RefersTo("Secret")]
    """A Secret of the same namespace. Each entry has a client's name, and its keys, one on each line."""
    header: HeaderName = "x-api-key"
    """The request header that carries the key. In Authorization, it may follow "Bearer "."""
    client_header: HeaderName | None = None
    """A request header to set to the client's name. The client's own copies are removed."""
    forward_key: bool = False
    """Pass the key on to the backend and to authorization servers."""


class BasicAuthPolicy(Record, frozen=True, kw_only=True):
    """Requires a user's name and password, by HTTP basic authentication."""

    secret_name: Annotated[DNSName, RefersTo("Secret")]
    """A Secret of the same namespace, whose entry auth is an htpasswd file."""
    entry_per_user: bool = False
    """Read each user's hash from an entry with the user's name, instead of from auth."""
    realm: _Realm = "Restricted"
    """The name under which browsers remember the password."""
    user_header: HeaderName | None = None
    """A request header to set to the user's name. The client's own copies are removed."""
    forward_password: bool = False
    """Pass the Authorization header on to the backend."""
    exempt_clients: Networks = ()
    """Addresses and networks that need no password."""
