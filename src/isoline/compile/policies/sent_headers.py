"""The headers and URLs that a policy sends, with their variables."""

from collections.abc import Sequence

from isoline.api.isoline.forward_auth import SentHeader
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID
from isoline.model.record import Origin
from isoline.model.request_variables import NAMES, VARIABLE
from isoline.model.vouched_headers import FRAMING_HEADERS, PROXY_PREFIXES, hyphenated


def with_variables(origin: Origin, text: str, also: str = "") -> str:
    """The text, once it is known to name only the request's variables, or `also`."""
    if "${" in VARIABLE.sub("-", text.replace(also, "-") if also else text):
        known = ", ".join(f"${{{each}}}" for each in (*NAMES, "header.lower-case-name"))
        raise PolicyError(origin, INVALID, f"has a variable that is none of {known}{also and ', '}{also}")
    return text


def sent_headers(origin: Origin, headers: Sequence[SentHeader], also: str = "") -> dict[str, str]:
    """The last entry for a name counts."""
    values = {}
    for position, each in enumerate(headers):
        if (usual := hyphenated(each.name)) in FRAMING_HEADERS or usual.startswith(PROXY_PREFIXES):
            message = "is a name that the proxy keeps for itself"
            raise PolicyError(origin.at(position, "name"), INVALID, message)
        if usual == "host" and not each.value:
            raise PolicyError(origin.at(position, "value"), INVALID, "is required for Host")
        values[each.name.lower()] = with_variables(origin.at(position, "value"), each.value, also)
    return values
