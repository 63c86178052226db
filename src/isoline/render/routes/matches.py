"""Which requests a route takes."""

from isoline.model.matching.hostnames import one_label_regex
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import literal_pattern, path_pattern
from isoline.model.matching.query_values import in_any_encoding
from isoline.model.rules import WHOLE
from isoline.render.protos import Fields, millionths

EVERYTHING: Fields = {"prefix": "/"}


def route_match(match: Match, up_to: int = WHOLE) -> Fields:
    headers = [header_match(header) for header in match.headers]
    if match.method:
        headers.append({"name": ":method", "string_match": {"exact": match.method}})
    if match.one_label_of:
        headers.append(header_match(ValueMatch("host", ValueKind.REGEX, one_label_regex(match.one_label_of))))
    if match.under:
        under = rf"(?s){literal_pattern(match.under)}(?:[/?].*)?"
        headers.append(header_match(ValueMatch(":path", ValueKind.REGEX, under)))
    if match.also:
        headers.append(header_match(ValueMatch(":path", ValueKind.REGEX, rf"(?s)(?:{match.also})(?:\?.*)?")))
    fields = {
        **_path(match),
        "headers": headers,
        "query_parameters": [{"name": each.name, **_test(in_any_encoding(each))} for each in match.query],
    }
    if match.grpc_only:
        fields["grpc"] = {}
    if up_to < WHOLE:
        fields["runtime_fraction"] = millionths(up_to)
    return fields


def with_header(match: Fields, *headers: Fields) -> Fields:
    return {**match, "headers": [*match.get("headers", ()), *headers]}


def _path(match: Match) -> Fields:
    if (pattern := path_pattern(match)) is not None:
        return {"safe_regex": {"regex": pattern}}
    if match.path_kind is PathKind.SEGMENTS:
        return {"path_separated_prefix": match.path} if match.path else EVERYTHING
    return {"path" if match.path_kind is PathKind.EXACT else "prefix": match.path}


def header_match(header: ValueMatch) -> Fields:
    return {
        # Envoy keeps Host under its HTTP/2 name.
        "name": ":authority" if header.name == "host" else header.name,
        "invert_match": header.negated,
        "treat_missing_header_as_empty": header.absent_is_empty,
        **_test(header),
    }


def string_match(match: ValueMatch) -> Fields:
    if match.kind is ValueKind.REGEX:
        return {"safe_regex": {"regex": match.value}}
    return {match.kind.value: match.value, "ignore_case": match.ignore_case}


def _test(match: ValueMatch) -> Fields:
    if match.kind is ValueKind.PRESENT:
        return {"present_match": True}
    return {"string_match": string_match(match)}
