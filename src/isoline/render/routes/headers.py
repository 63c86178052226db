"""Header changes, on a route or on one of its backends."""

from collections.abc import Iterable

from isoline.model.rules import NO_CHANGES, HeaderChanges, HeaderValue
from isoline.model.vouched_headers import maybe_empty
from isoline.render.protos import Fields, literal


def header_changes(request: HeaderChanges, response: HeaderChanges) -> Fields:
    fields: Fields = {}
    for side, changes in ("request", request), ("response", response):
        if changes != NO_CHANGES:
            fields[f"{side}_headers_to_remove"] = changes.remove
            fields[f"{side}_headers_to_add"] = [
                *headers_to_add(changes.set),
                *headers_to_add(changes.add, "APPEND_IF_EXISTS_OR_ADD"),
            ]
    if request.set:
        cleared, emptied = maybe_empty(request)
        fields["request_headers_to_remove"] = [*request.remove, *cleared]
        for header in fields["request_headers_to_add"]:
            header["keep_empty_value"] = header["header"]["key"] in emptied
    return fields


def headers_to_add(
    headers: Iterable[tuple[str, HeaderValue]], action: str = "OVERWRITE_IF_EXISTS_OR_ADD"
) -> list[Fields]:
    return [
        {"header": {"key": name, "value": _format(value)}, "append_action": action} for name, value in headers
    ]


def _format(value: HeaderValue) -> str:
    if isinstance(value, str):
        return literal(value)
    if value.except_errors:  # Escapes keep the text from ending CEL's string or Envoy's command.
        text = "".join(each if each.isalnum() else f"\\U{ord(each):08x}" for each in value.parts[0])
        return f"%CEL(response.code < 400 ? '{text}' : '')%"
    return "".join(
        f"%{part}%" if position % 2 else literal(part) for position, part in enumerate(value.parts)
    )
