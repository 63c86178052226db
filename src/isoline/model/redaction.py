"""What `dump` and `diff` withhold, since their output is meant to be shared."""

import re

REDACTED = "[redacted]"

_PUBLIC_NAME = re.compile(
    ":.+|host|content-type|origin|upgrade|vary|access-control-.+|x-request-start|x-isoline-.+", re.I
)
_CREDENTIAL_NAME = re.compile("auth|token|secret|passw|key|credential|signature|session|cookie|jwt", re.I)
_QUERY = re.compile(r"(?<=\?)\S*[^\s,]")


def is_public(name: str) -> bool:
    """Any other header or query parameter may hold a credential."""
    return bool(_PUBLIC_NAME.fullmatch(name))


def names_a_credential(name: str) -> bool:
    """For values that an example request needs, where withholding all would leave it useless."""
    return not is_public(name) and bool(_CREDENTIAL_NAME.search(name))


def with_queries_redacted(text: str) -> str:
    return _QUERY.sub(REDACTED, text)
