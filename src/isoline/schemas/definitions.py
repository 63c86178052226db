"""Validates an object against CRDs, as an API server does when it is created."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from isoline.api.schema.names import SUBDOMAIN
from isoline.api.schema.spelling import hint, nearest
from isoline.identity import FieldPath, Ref
from isoline.schemas import cel
from isoline.schemas.openapi import Fault, OpenApi, Schema

_ENVELOPE = ("apiVersion", "kind", "metadata")
_MAX_CACHED_RESULTS = 100_000


class Validation(NamedTuple):
    faults: list[Fault]
    unchecked: list[Fault]
    """What could not be checked."""


class _Version(msgspec.Struct):
    name: str
    served: bool
    schema: dict[str, Schema]
    subresources: dict[str, Any] = {}


class _Names(msgspec.Struct):
    kind: str


class _Spec(msgspec.Struct):
    group: str
    names: _Names
    versions: list[_Version]
    scope: str = "Namespaced"


class Definitions:
    def __init__(self) -> None:
        self._kinds: dict[str, dict[str, dict[str, _Validator]]] = {}
        """By group, kind and served version."""
        self._cluster_scoped: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def add(self, document: dict[str, Any]) -> None:
        """Ignores documents that are not CRDs. Raises `ValueError` for an invalid CRD."""
        if document.get("kind") != "CustomResourceDefinition":
            return
        try:
            spec = msgspec.convert(document.get("spec"), _Spec)
            versions = {each.name: _Validator(each) for each in spec.versions if each.served}
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ValueError(f"not a valid CRD of apiextensions.k8s.io/v1: {error}".splitlines()[0]) from None
        self._kinds.setdefault(spec.group, {})[spec.names.kind] = versions
        if spec.scope == "Cluster":
            self._cluster_scoped.add(spec.names.kind)

    def name_of(self, document: dict[str, Any]) -> str:
        kind, metadata = str(document.get("kind")), document.get("metadata")
        metadata = metadata if isinstance(metadata, dict) else {}
        namespace = "" if kind in self._cluster_scoped else metadata.get("namespace") or "default"
        return str(Ref(kind, str(namespace), str(metadata.get("name") or "")))

    def validate(self, document: dict[str, Any]) -> Validation:
        group, _, version = str(document.get("apiVersion")).rpartition("/")
        if group not in self._kinds:
            return Validation([], [])
        versions = self._kinds[group].get(str(document.get("kind")))
        if versions is None:
            return Validation([], [Fault(("kind",), f"is not among the CRDs given for {group}")])
        if version not in versions:
            message = f"must be a version that the CRD serves: {', '.join(versions) or 'none'}"
            return Validation([Fault(("apiVersion",), message)], [])
        return versions[version].validate(document)


class _Validator:
    def __init__(self, version: _Version) -> None:
        self._schema = version.schema["openAPIV3Schema"]
        self._drops_status = "status" in version.subresources
        self._open_api = OpenApi(self._schema)
        self._passed: set[tuple[int, bytes]] = set()
        """A cache of the schemas and values that passed their CEL rules, since routes share many parts."""

    def validate(self, document: dict[str, Any]) -> Validation:
        faults = list(_name_faults(document.get("metadata")))
        stored = _stored(self._schema | {"x-kubernetes-embedded-resource": True}, document, (), faults)
        if self._drops_status:
            stored.pop("status", None)
        faults += self._open_api.faults(stored)
        nodes = list(_nodes(self._schema, stored, ()))
        faults += (fault for node in nodes for fault in _repeats(*node))
        result = Validation(faults, [])
        if not any(fault.blocks_rules for fault in faults):
            for schema, value, field in nodes:
                if "x-kubernetes-validations" in schema:
                    self._run_rules(schema, value, field, result)
        return result

    def _run_rules(self, schema: Schema, value: Any, field: FieldPath, result: Validation) -> None:
        if (key := (id(schema), msgspec.json.encode(value))) in self._passed:
            return
        before, subject = sum(map(len, result)), cel.as_cel(schema, value)
        for rule in schema["x-kubernetes-validations"]:
            if _compares_with_old(rule["rule"]):
                continue
            try:
                if cel.evaluate(rule["rule"], subject) is not True:
                    steps = re.findall(r"\.([^.\[]+)|\['(.*?)'\]", rule.get("fieldPath", ""))
                    result.faults.append(Fault((*field, *map("".join, steps)), _message(rule, subject)))
            except cel.UnsupportedRuleError as error:
                result.unchecked.append(Fault(field, f"a CEL rule of the CRD was not checked: {error}"))
        if before == sum(map(len, result)) and len(self._passed) < _MAX_CACHED_RESULTS:
            self._passed.add(key)


@functools.cache
def _compares_with_old(rule: str) -> bool:
    return re.search(r"\boldSelf\b", rule) is not None


def _message(rule: dict[str, str], subject: Any) -> str:
    try:
        computed = "messageExpression" in rule and cel.evaluate(rule["messageExpression"], subject)
    except cel.UnsupportedRuleError:
        computed = None
    return str(computed or rule.get("message") or f"fails the rule {rule['rule']}")


def _name_faults(metadata: Any) -> Iterator[Fault]:
    match metadata:
        case {"name": str(name)} if name:
            if len(name) > 253 or not re.fullmatch(SUBDOMAIN, name):
                yield Fault(("metadata", "name"), "must be a DNS name in lower case")
        case {"generateName": str(prefix)} if prefix:
            pass
        case _:
            yield Fault(("metadata", "name"), "is required", True)


def _stored(schema: Schema, value: Any, field: FieldPath, faults: list[Fault]) -> Any:
    """Add defaults, drop nulls, and report unknown fields, as kubectl's strict validation does."""
    if value is None and "default" in schema and not schema.get("nullable"):
        value = schema["default"]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, list) and "items" in schema:
        return [_stored(schema["items"], item, (*field, i), faults) for i, item in enumerate(value)]
    if not isinstance(value, dict) or schema.get("type") != "object":
        return value
    known, entry = schema.get("properties", {}), schema.get("additionalProperties")
    defaults = {key: each["default"] for key, each in known.items() if "default" in each}
    result = {}
    for key, item in (defaults | value).items():
        part = known.get(key, entry if isinstance(entry, dict) else None)
        if key in _ENVELOPE and schema.get("x-kubernetes-embedded-resource"):
            result[key] = item
        elif part is not None:
            if (item := _stored(part, item, (*field, key), faults)) is not None or part.get("nullable"):
                result[key] = item
        elif entry or schema.get("x-kubernetes-preserve-unknown-fields"):
            result[key] = item
        else:
            faults.append(Fault((*field, key), f"is not a field of the CRD{hint(nearest(key, known))}"))
    return result


def _nodes(schema: Schema, value: Any, field: FieldPath) -> Iterator[tuple[Schema, Any, FieldPath]]:
    if value is None:
        return
    yield schema, value, field
    if isinstance(value, list) and "items" in schema:
        for position, item in enumerate(value):
            yield from _nodes(schema["items"], item, (*field, position))
    elif isinstance(value, dict):
        known, entry = schema.get("properties", {}), schema.get("additionalProperties")
        for key, item in value.items():
            if isinstance(part := known.get(key, entry), dict):
                yield from _nodes(part, item, (*field, key))


def _repeats(schema: Schema, value: Any, field: FieldPath) -> Iterator[Fault]:
    if not isinstance(value, list) or schema.get("x-kubernetes-list-type") not in ("set", "map"):
        return
    keys = schema.get("x-kubernetes-list-map-keys")
    first: dict[bytes, int] = {}
    for position, item in enumerate(value):
        identity = [item.get(key) for key in keys] if keys and isinstance(item, dict) else item
        if (earlier := first.setdefault(msgspec.json.encode(identity, order="sorted"), position)) != position:
            if keys and len(keys) == 1:
                yield Fault((*field, position, keys[0]), f"repeats that of item {earlier}")
            else:
                yield Fault((*field, position), f"repeats item {earlier}")
