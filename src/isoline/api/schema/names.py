"""The kinds of names and numbers that all Kubernetes APIs share."""

import ipaddress
import re
from collections.abc import Iterator, Mapping
from typing import Annotated

from isoline.api.schema.declarations import Length, Pattern, Range, Violation

LABEL = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
SUBDOMAIN = rf"{LABEL}(?:\.{LABEL})*"
QUALIFIED_PART = r"(?:[A-Za-z0-9][-A-Za-z0-9_.]{0,61})?[A-Za-z0-9]"

DNS_LABEL = Pattern(LABEL, "lower-case letters, digits and '-', starting and ending with a letter or digit")
DNS_NAME = Pattern(SUBDOMAIN, "a lower-case DNS name: letters, digits, '-' and '.'")
WILDCARD_DNS_NAME = Pattern(
    rf"(?:\*\.)?{SUBDOMAIN}", "a lower-case DNS name with no scheme, port or path, which may start with '*.'"
)

DNSLabel = Annotated[str, Length(1, 63), DNS_LABEL]
DNSName = Annotated[str, Length(1, 253), DNS_NAME]
PortNumber = Annotated[int, Range(1, 65535)]
LabelValue = Annotated[
    str,
    Length(0, 63),
    Pattern(
        r"(?:[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?)?",
        "letters, digits, '-', '_' and '.', starting and ending with a letter or digit",
    ),
]

_QUALIFIED_NAME = re.compile(rf"(?:{SUBDOMAIN}/)?{QUALIFIED_PART}")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")


def check_label_keys(entries: Mapping[str, str]) -> Iterator[Violation]:
    for key in entries:
        if len(key.partition("/")[0]) >= 253:
            yield (key,), "the key's prefix must be shorter than 253 characters"
        elif not _QUALIFIED_NAME.fullmatch(key):
            yield (key,), "the key must be a name of up to 63 characters, after an optional DNS name and '/'"


def ip_version(text: str) -> int | None:
    """4 or 6 for a bare IP address, and `None` for anything else."""
    if _IPV4.fullmatch(text):  # Ten times as fast, and every endpoint has one.
        return 4
    try:
        return None if "%" in text else ipaddress.ip_address(text).version
    except ValueError:
        return None
