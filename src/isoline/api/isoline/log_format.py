"""Envoy's format strings in access logs. A bad one would make Envoy refuse every listener."""

import re
from collections.abc import Iterator
from typing import Annotated

from isoline.api.schema.declarations import Length, Record, Rule, Violation


def _family(prefix: str, suffixes: str) -> set[str]:
    return {f"{prefix}_{suffix}" for suffix in suffixes.split()}


_ADDRESS = "ADDRESS ADDRESS_WITHOUT_PORT PORT"
_PEER = "CERT CERT_V_END CERT_V_START ISSUER SUBJECT"
_TLS = "CIPHER SESSION_ID VERSION"
_BYTES = "HEADER_BYTES_RECEIVED HEADER_BYTES_SENT WIRE_BYTES_RECEIVED WIRE_BYTES_SENT"

PLAIN_OPERATORS = frozenset[str]().union(
    ("DURATION", "FILTER_CHAIN_NAME", "HOSTNAME", "LOCAL_REPLY_BODY", "PROTOCOL", "REQUESTED_SERVER_NAME"),
    ("ROUTE_NAME", "START_TIME", "STREAM_ID", "TRACE_ID", "VIRTUAL_CLUSTER_NAME"),
    _family("BYTES", "RECEIVED SENT"),
    _family("CONNECTION", "ID TERMINATION_DETAILS"),
    _family("GRPC", "STATUS STATUS_NUMBER"),
    _family("REQUEST", "DURATION HEADERS_BYTES TX_DURATION"),
    _family("RESPONSE", "CODE CODE_DETAILS DURATION FLAGS HEADERS_BYTES TRAILERS_BYTES TX_DURATION"),
    _family("TLS", "JA3_FINGERPRINT JA4_FINGERPRINT"),
    _family("DOWNSTREAM", _BYTES),
    _family("DOWNSTREAM_DIRECT_REMOTE", _ADDRESS),
    _family("DOWNSTREAM_LOCAL", f"{_ADDRESS} SUBJECT URI_SAN"),
    _family("DOWNSTREAM_PEER", f"{_PEER} FINGERPRINT_1 FINGERPRINT_256 SERIAL URI_SAN"),
    _family("DOWNSTREAM_REMOTE", _ADDRESS),
    _family("DOWNSTREAM_TLS", _TLS),
    _family("UPSTREAM", f"{_BYTES} CLUSTER HOST PROTOCOL REQUEST_ATTEMPT_COUNT TRANSPORT_FAILURE_REASON"),
    _family("UPSTREAM_LOCAL", _ADDRESS),
    _family("UPSTREAM_PEER", _PEER),
    _family("UPSTREAM_REMOTE", _ADDRESS),
    _family("UPSTREAM_TLS", _TLS),
)

_HEADERS = r":?[-\w.]+(?:\?:?[-\w.]+)?"
_ARGUMENTS = {
    **dict.fromkeys(("REQ", "REQ_WITHOUT_QUERY", "RESP", "TRAILER"), _HEADERS),
    "ENVIRONMENT": r"\w+",
    "METADATA": r"(?:CLUSTER|DYNAMIC|LISTENER|ROUTE|UPSTREAM_HOST|VIRTUAL_HOST)(?::[-\w./]+)+",
    # Envoy refuses every form of %n, a line break, even after another %.
    "START_TIME": r"(?!.*%[-_0^#]*[1-9]*[EO]?n)(?:[ -$&-~]|%[-_0^#]*[1-9]?[EO]?[A-DF-NP-Za-z%])+",
    "UPSTREAM_FILTER_STATE": r"[-\w.]+(?::(?:PLAIN|TYPED))?",
}
_COMMAND = re.compile(r"%%|%(?P<name>[A-Z0-9_]+)(?:\((?P<argument>[^)]*)\)(?P<cut>:[0-9]{1,9})?)?%|%")


def _from_route_name(position: int) -> str:
    """A route's name starts with its object's kind, namespace and name."""
    return rf"%CEL(re.extract(xds.route_name, '^(?:[^/]+/){{{position}}}([^/]+)/', '\\1'))%"


NAMED_FIELDS = {
    "@timestamp": "%START_TIME%",
    "ts": "%START_TIME%",
    "authority": "%REQ(:AUTHORITY)%",
    "method": "%REQ(:METHOD)%",
    "path": "%PATH(NQ:ORIG_OR_PATH)%",  # Without the query, which may hold a token.
    "request_id": "%REQ(X-REQUEST-ID)%",
    "upstream_service_time": "%RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)%",
    **{
        name: f"%REQ({name.replace('_', '-')})%"
        for name in ("uber_trace_id", "user_agent", "x_forwarded_for", "x_trace_id")
    },
    **{
        f"contour_config_{part}": _from_route_name(position)
        for position, part in enumerate(("kind", "namespace", "name"))
    },
}
DEFAULT_FIELDS = (
    *("@timestamp", "authority", "bytes_received", "bytes_sent", "duration", "method", "path", "protocol"),
    *("downstream_local_address", "downstream_remote_address", "request_id", "requested_server_name"),
    *("response_code", "response_flags", "grpc_status", "grpc_status_number", "uber_trace_id", "user_agent"),
    *("upstream_cluster", "upstream_host", "upstream_local_address", "upstream_service_time"),
    *("x_forwarded_for", "route_name"),
)


def check_format(text: str) -> Iterator[Violation]:
    for command in _COMMAND.finditer(text):
        name, argument = command["name"], command["argument"]
        if command[0] == "%":
            yield (), "has a % that starts no operator; write %% for the sign itself"
        elif name is None or (argument is None and name in PLAIN_OPERATORS):
            continue
        elif name not in _ARGUMENTS and name not in PLAIN_OPERATORS:
            yield (), f"has the unknown operator {name}"
        elif name not in _ARGUMENTS or not re.fullmatch(_ARGUMENTS[name], argument or "", re.ASCII):
            yield (), f"has the wrong argument in {command[0]}"
        elif name == "START_TIME" and command["cut"]:
            yield (), "cannot give START_TIME a length"


def check_field(entry: str) -> Iterator[Violation]:
    name, has_format, text = entry.partition("=")
    if has_format and name and text:
        yield from check_format(text)
    elif entry not in NAMED_FIELDS and entry.upper() not in PLAIN_OPERATORS:
        yield (), "must be a known field, an operator in lower case, or NAME=FORMAT"


def field_format(entry: str) -> tuple[str, str]:
    name, _, text = entry.partition("=")
    return name, text or NAMED_FIELDS.get(name, f"%{name.upper()}%")


def line_format(text: str) -> str:
    return text.removesuffix("\n") + "\n"


class LogFormatPolicy(Record, frozen=True, kw_only=True):
    """Formats the access log on Envoy's standard output. Set at most one field. An empty policy gives JSON
    with the usual fields."""

    text: Annotated[str, Length(1, 4096), Rule(check_format)] | None = None
    """A line in Envoy's %OPERATOR% syntax."""
    json_fields: Annotated[tuple[Annotated[str, Length(1, 512), Rule(check_field)], ...], Length(0, 128)] = ()
    """Each is a known field, an operator in lower case, or NAME=FORMAT."""

    def check(self) -> Iterator[Violation]:
        if self.text and self.json_fields:
            yield (), "must set only one of text and jsonFields"
