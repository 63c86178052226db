"""The plain OpenAPI keywords of a schema: types, patterns, ranges, lengths and alternatives."""

import ipaddress
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import jsonschema_rs

from isoline.identity import FieldPath

Schema = dict[str, Any]

_BOUNDS = {
    "maxLength": "must be at most {} characters long",
    "minLength": "must be at least {} characters long",
    "maxItems": "must have at most {} items",
    "minItems": "must have at least {} items",
    "maxProperties": "must have at most {} entries",
    "minProperties": "must have at least {} entries",
    "maximum": "must be at most {}",
    "minimum": "must be at least {}",
    "multipleOf": "must be a multiple of {}",
    "pattern": "must match {}",
    "format": "must be in the format {}",
    "type": "must be of type {}",
    "enum": "must be one of {}",
}
_PLAIN = {*_BOUNDS, "required", "exclusiveMaximum", "exclusiveMinimum"} - {"format"}
_FORMATS = ("ipv4", "ipv6", "date-time", "date", "uuid", "hostname", "email", "uri")
_BITS = {"int32": 31, "int64": 63}
_BLOCKING = frozenset({"type", "enum", "required", "maxLength", "maxItems", "maxProperties"})


class Fault(NamedTuple):
    field: FieldPath
    message: str
    blocks_rules: bool = False
    """An API server does not run CEL rules on an object with such a fault."""


class OpenApi:
    def __init__(self, schema: Schema) -> None:
        """Raises `ValueError` for a schema that is not valid."""
        self._schema = _as_json_schema(schema)
        self._validator = jsonschema_rs.Draft4Validator(
            self._schema,
            validate_formats=True,
            formats={"ipv4": lambda text: "." in text and _is_ip(text), "ipv6": _is_ipv6},
            pattern_options=jsonschema_rs.RegexOptions(size_limit=1 << 28),  # Linear time, like Go's.
        )

    def faults(self, value: Any) -> Iterator[Fault]:
        for error in self._validator.iter_errors(value):
            field, keyword = _field(value, error.instance_path), str(error.schema_path[-1])
            if keyword == "required":
                yield Fault((*field, error.kind.as_dict()["property"]), "is required", True)
            else:
                yield Fault(field, self._message(keyword, error), keyword in _BLOCKING)

    def _message(self, keyword: str, error: jsonschema_rs.ValidationError) -> str:
        """Our own message, because the library's quotes the value, which may be large or secret."""
        if keyword not in _BOUNDS:
            return f"has none of the forms that its schema allows ({keyword})"
        schema: Any = self._schema
        for step in error.schema_path[:-1]:
            schema = schema[step]
        bound = schema[keyword]
        if schema.get(f"exclusive{keyword.capitalize()}"):
            return f"must be {'below' if keyword == 'maximum' else 'above'} {bound}"
        if isinstance(bound, list):
            bound = ", ".join(each if each and isinstance(each, str) else json.dumps(each) for each in bound)
        return _BOUNDS[keyword].format(bound)


def _field(value: Any, steps: list[str | int]) -> FieldPath:
    """The library takes a key that is all digits for a position."""
    field: list[str | int] = []
    for step in steps:
        field.append(str(step) if isinstance(value, dict) else step)
        value = value.get(field[-1]) if isinstance(value, dict) else value and value[step]
    return tuple(field)


def _as_json_schema(schema: Schema) -> Schema:
    """Only the keywords that Kubernetes allows. So there is no `$ref`, which could name a URL."""
    result = {key: value for key, value in schema.items() if key in _PLAIN}
    if schema.get("format") in _FORMATS:
        result["format"] = schema["format"]
    if bits := _BITS.get(schema.get("format", "")):
        result = {"minimum": -(2**bits), "maximum": 2**bits - 1} | result
    if schema.get("x-kubernetes-int-or-string"):
        result["type"] = ["integer", "string"]
    elif schema.get("nullable") and "type" in schema:
        result["type"] = [schema["type"], "null"]
    if "properties" in schema:
        result["properties"] = {key: _as_json_schema(each) for key, each in schema["properties"].items()}
    for key in "items", "additionalProperties", "not":
        if isinstance(schema.get(key), dict):
            result[key] = _as_json_schema(schema[key])
    for key in "allOf", "anyOf", "oneOf":
        if key in schema:
            result[key] = [_as_json_schema(each) for each in schema[key]]
    return result


def _is_ip(text: str) -> bool:
    """Kubernetes lets the numbers of an IPv4 address start with zeros here."""
    try:
        ipaddress.ip_address(re.sub(r"(?<![^.:])0+(?=[0-9]+(\.|$))", "", text) if "." in text else text)
    except ValueError:
        return False
    return "%" not in text


def _is_ipv6(text: str) -> bool:
    return ":" in text and _is_ip(text)
