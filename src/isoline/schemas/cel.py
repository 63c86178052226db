"""The rules in `x-kubernetes-validations`, and the functions that Kubernetes adds to CEL for them.

Only the functions that Gateway API's and Contour's rules need are added. Rules that use `oldSelf` are
skipped, as on a create, and CEL's cost limits do not apply.
"""

import base64
import contextlib
import functools
import ipaddress
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_optional, ext_strings

from isoline.api.schema.names import LABEL, SUBDOMAIN

Schema = dict[str, Any]

_RESERVED = frozenset(
    "true false null in as break const continue else for function if import let loop package namespace "  # noqa: SIM905
    "return var void while".split()
)
_ESCAPES = {"__": "__underscores__", ".": "__dot__", "-": "__dash__", "/": "__slash__"}
_NAME_FORMATS = {"dns1123Label": (LABEL, 63), "dns1123Subdomain": (SUBDOMAIN, 253)}
_VALIDATE = r"\.validate\([^()]*\)"
_STRING, _BOOL, _LIST = cel.Type.STRING, cel.Type.BOOL, cel.Type.List(cel.Type.STRING)


class UnsupportedRuleError(Exception):
    pass


def evaluate(expression: str, value: Any) -> Any:
    """The result, with `value` as `self`; None if it fails, as when a field that it reads is absent."""
    program = _compile(expression)
    if isinstance(program, str):
        raise UnsupportedRuleError(program)
    try:
        result = program.eval(data={"self": value})
    except (RuntimeError, ValueError, OverflowError):
        return None
    return None if result.type() == cel.Type.ERROR else result.plain_value()


def as_cel(schema: Schema, value: Any) -> Any:
    """A valid value as rules see it: typed by its format, and with field names that are identifiers."""
    if isinstance(value, list):
        return [as_cel(schema.get("items", {}), item) for item in value]
    if isinstance(value, dict):
        fields, entry = schema.get("properties", {}), schema.get("additionalProperties")
        if isinstance(entry, dict):
            return {key: as_cel(entry, item) for key, item in value.items()}
        return {_escaped(key): as_cel(fields.get(key, {}), item) for key, item in value.items()}
    if schema.get("type") == "number" and value is not None:
        return float(value)
    with contextlib.suppress(ValueError, TypeError):
        if schema.get("format") == "date-time":
            return datetime.fromisoformat(value)
        if schema.get("format") == "byte":
            return base64.b64decode(value)
    return value


def _escaped(key: str) -> str:
    return f"__{key}__" if key in _RESERVED else re.sub(r"__|[-./]", lambda found: _ESCAPES[found[0]], key)


@functools.cache
def _compile(expression: str) -> cel.Expression | str:
    # Python cannot hand CEL an optional, so `validate` gives a list. Like an optional, it is never null.
    expression = re.sub(rf"({_VALIDATE})\.hasValue\(", r"\1.hasFaults(", expression)
    if re.search(rf"{_VALIDATE}\.(?!hasFaults)", expression):
        return "of the result of validate(), only hasValue() is known"
    try:
        return _environment().compile(expression)
    except RuntimeError as error:
        return str(error).splitlines()[0].rpartition(": ")[2]


@functools.cache
def _environment() -> cel.Env:
    functions = [
        _function("isIP", _BOOL, [_STRING], _is_ip),
        _function("validate", cel.Type.DYN, [_STRING, _STRING], _name_faults, is_member=True),
        _function("hasFaults", _BOOL, [_LIST], lambda faults: len(faults) > 0, is_member=True),
        *(_function(f"format.{name}", _STRING, [], functools.partial(str, name)) for name in _NAME_FORMATS),
    ]
    extensions = [ext_strings.ExtStrings(), ext_optional.ExtOptional()]
    return cel.NewEnv(variables={"self": cel.Type.DYN}, extensions=extensions, functions=functions)


def _function(
    name: str, result: cel.Type, parameters: list[cel.Type], body: Callable[..., Any], is_member: bool = False
) -> cel.FunctionDecl:
    overload = cel.Overload(f"kubernetes_{name}", result, parameters, is_member=is_member, impl=body)
    return cel.FunctionDecl(name, [overload])


def _is_ip(text: str) -> bool:
    """Kubernetes allows no zone and no IPv4-mapped address here."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return isinstance(address, ipaddress.IPv4Address) or not (address.scope_id or address.ipv4_mapped)


def _name_faults(name_format: str, text: str) -> list[str]:
    pattern, longest = _NAME_FORMATS[name_format]
    return [] if len(text) <= longest and re.fullmatch(pattern, text) else [f"is not a {name_format}"]
