"""Request and response header policies, and tests of a request header for routes and rate limits."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour import policies as api
from isoline.api.contour.httpproxy import QueryCondition
from isoline.api.contour.security import HeaderNameMatch
from isoline.api.contour.shared import HeaderCondition
from isoline.api.isoline.headers import AddedHeader, ResponseHeadersPolicy
from isoline.compile.findings import PolicyError
from isoline.compile.http_text import is_token
from isoline.compile.regexes import regex_error
from isoline.identity import Ref
from isoline.model.matching.matches import ValueKind, ValueMatch
from isoline.model.record import Origin
from isoline.model.rules import NO_CHANGES, HeaderChanges, HeaderValue, Template
from isoline.model.upstreams import Upstream
from isoline.model.vouched_headers import INTERNAL_PREFIX

_VARIABLES = (
    r"REQ\(:?[-\w]+(?:\?:?[-\w]+)?\)(?::[0-9]{1,5})?",
    r"START_TIME\(%s\.%3f\)",
    "HOSTNAME|PROTOCOL|UPSTREAM_REMOTE_ADDRESS|RESPONSE_FLAGS|RESPONSE_CODE_DETAILS|TLS_JA[34]_FINGERPRINT",
    "DOWNSTREAM_(?:REMOTE|LOCAL)_ADDRESS(?:_WITHOUT_PORT)?",
    "DOWNSTREAM_LOCAL_(?:PORT|URI_SAN|SUBJECT)",
    "DOWNSTREAM_TLS_(?:SESSION_ID|CIPHER|VERSION)",
    "DOWNSTREAM_PEER_(?:URI_SAN|SUBJECT|ISSUER|FINGERPRINT_256|FINGERPRINT_1|SERIAL|CERT(?:_V_START|_V_END)?)",
)
_VARIABLE = re.compile(f"%({'|'.join(_VARIABLES)})%", re.ASCII)
_ONE_HEADER = re.compile(r"%REQ\(([-\w]+)\)%", re.ASCII)
_HOST = re.compile(r"[-\w.:\[\]]{1,255}", re.ASCII)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_LONGEST_NAME, _LONGEST_VALUE, MAX_HEADERS = 256, 8000, 400
"""Each is below Envoy's own limit, to leave room for escaping and for the configuration file's policy."""


class RequestChanges(NamedTuple):
    headers: HeaderChanges = NO_CHANGES
    host: str | None = None
    host_from_header: str | None = None


def request_changes(
    origin: Origin, policy: api.HeadersPolicy | None, variables: Mapping[str, str], reason: str
) -> RequestChanges:
    """`variables` are substituted at compile time: `{"A": "b"}` makes `%A%` into `b`."""
    if policy is None:
        return RequestChanges()
    removed = _removed(origin, policy, reason)
    changes = HeaderChanges(removed, set_headers(origin.at("set"), policy.set, variables, reason))
    for position, each in enumerate(policy.set):
        if each.name.lower() == "host":
            others = HeaderChanges(changes.remove, changes.set[:position] + changes.set[position + 1 :])
            if source := _ONE_HEADER.fullmatch(each.value):
                return RequestChanges(others, host_from_header=source[1].lower())
            if not _HOST.fullmatch(host := _substituted(each.value, variables)):
                message = "must be a host, or %REQ(header)%"
                raise PolicyError(origin.at("set", position, "value"), reason, message)
            return RequestChanges(others, host)
    return RequestChanges(changes)


def response_changes(
    origin: Origin, policy: api.HeadersPolicy | None, variables: Mapping[str, str], reason: str
) -> HeaderChanges:
    changes = request_changes(origin, policy, variables, reason)
    if changes.host or changes.host_from_header:
        raise PolicyError(origin.at("set"), reason, "cannot set Host on a response")
    if isinstance(policy, ResponseHeadersPolicy) and policy.add:
        added = (_added(origin.at("add", position), each, reason) for position, each in enumerate(policy.add))
        return replace(changes.headers, add=tuple(added))
    return changes.headers


def _added(origin: Origin, header: AddedHeader, reason: str) -> tuple[str, HeaderValue]:
    name, value = _name(origin.at("name"), header.name, {}, reason), _value(origin, header.value, reason)
    if name == "host":
        raise PolicyError(origin.at("name"), reason, "cannot be Host on a response")
    if not header.except_errors:
        return name, value
    if not isinstance(value, str):
        raise PolicyError(origin.at("value"), reason, "can hold no variables with exceptErrors")
    return name, Template((value,), except_errors=True)


def has_variables(text: str) -> bool:
    return _VARIABLE.search(text) is not None


def global_changes(policy: api.HeadersPolicy | None, variables: Mapping[str, str]) -> HeaderChanges:
    """The configuration file's policy. It can raise PolicyError, so call it when the file is read."""
    return response_changes(Origin(Ref("", "", "")), policy, variables, "SpecError/HeadersPolicyInvalid")


def service_variables(upstream: Upstream) -> dict[str, str]:
    return {
        "CONTOUR_NAMESPACE": upstream.service.namespace,
        "CONTOUR_SERVICE_NAME": upstream.service.name,
        "CONTOUR_SERVICE_PORT": str(upstream.port),
    }


def set_headers(
    origin: Origin, headers: Iterable[api.HeaderValue], variables: Mapping[str, str], reason: str
) -> tuple[tuple[str, HeaderValue], ...]:
    values: dict[str, HeaderValue] = {}
    for position, header in enumerate(headers):
        name = _name(origin.at(position, "name"), header.name, values, reason)
        values[name] = _value(origin.at(position), _substituted(header.value, variables), reason)
    return tuple(values.items())


def _value(origin: Origin, text: str, reason: str) -> HeaderValue:
    if _CONTROL.search(text) or len(text.encode(errors="replace")) > _LONGEST_VALUE:
        message = f"must have no control characters, and at most {_LONGEST_VALUE} bytes"
        raise PolicyError(origin.at("value"), reason, message)
    parts = _VARIABLE.split(text)
    return Template(tuple(parts)) if len(parts) > 1 else text


def _removed(origin: Origin, policy: api.HeadersPolicy, reason: str) -> tuple[str, ...]:
    names: dict[str, None] = {}
    for position, name in enumerate(policy.remove):
        if name.lower() == "host":
            raise PolicyError(origin.at("remove", position), reason, "Host cannot be removed")
        names[_name(origin.at("remove", position), name, names, reason)] = None
    return tuple(names)


def _name(origin: Origin, name: str, earlier: Mapping[str, object], reason: str) -> str:
    if not is_token(name) or len(name) > _LONGEST_NAME:
        raise PolicyError(origin, reason, "must be the name of a header")
    if name.lower().startswith(INTERNAL_PREFIX):
        raise PolicyError(origin, reason, "is a name that the proxy keeps for itself")
    if name.lower() in earlier:
        raise PolicyError(origin, reason, f"names {name} again")
    if len(earlier) == MAX_HEADERS:
        raise PolicyError(origin, reason, f"is past the limit of {MAX_HEADERS} headers")
    return name.lower()


def _substituted(text: str, variables: Mapping[str, str]) -> str:
    for name, value in variables.items():
        text = text.replace(f"%{name}%", value)
    return text


def header_name(origin: Origin, name: str, reason: str) -> str:
    """The name of a header to read, which may be a pseudo-header such as `:method`."""
    if not is_token(name.removeprefix(":")):
        raise PolicyError(origin, reason, "must be the name of a header")
    return name.lower()


def text_matches(name: str, spec: QueryCondition | HeaderNameMatch) -> list[ValueMatch]:
    """A match for each of exact, prefix, suffix and contains that is set."""
    forms = {
        ValueKind.EXACT: spec.exact,
        ValueKind.PREFIX: spec.prefix,
        ValueKind.SUFFIX: spec.suffix,
        ValueKind.CONTAINS: spec.contains,
    }
    return [ValueMatch(name, kind, text, spec.ignore_case) for kind, text in forms.items() if text]


def header_match(origin: Origin, spec: HeaderCondition, reason: str) -> ValueMatch | None:
    """None if the condition tests nothing."""
    name = header_name(origin.at("name"), spec.name, reason)
    if spec.present or spec.notpresent:
        return ValueMatch(name, ValueKind.PRESENT, "", negated=not spec.present)
    for kind, value, negated in (
        (ValueKind.CONTAINS, spec.contains, False),
        (ValueKind.CONTAINS, spec.notcontains, True),
        (ValueKind.EXACT, spec.exact, False),
        (ValueKind.EXACT, spec.notexact, True),
    ):
        if value:
            absent_is_empty = negated and spec.treat_missing_as_empty
            return ValueMatch(name, kind, value, spec.ignore_case, negated, absent_is_empty)
    if spec.regex and (error := regex_error(spec.regex)):
        raise PolicyError(origin.at("regex"), reason, error)
    return ValueMatch(name, ValueKind.REGEX, spec.regex) if spec.regex else None
