"""Services that a policy names by URL."""

import re

from isoline.identity import Ref

_SERVICE_URL = re.compile(r"https?://([-a-z0-9]+)\.([-a-z0-9]+)\.svc(?:[.:/?]|$)")


def service_at(url: str) -> Ref | None:
    """The Service that a URL names as NAME.NAMESPACE.svc, in any cluster domain."""
    found = _SERVICE_URL.match(url.lower())
    return Ref("Service", found[2], found[1]) if found else None
