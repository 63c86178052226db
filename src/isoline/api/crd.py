"""Our CustomResourceDefinitions, made from the records. `python -m isoline.api.crd` prints them.

What a record checks in code, across fields, has no place in the schema. It is reported in status.
"""

import ast
import inspect
import itertools
import sys
import typing
from typing import Any

import yaml

from isoline.api.contour.httpproxy import HTTPProxy
from isoline.api.contour.status import ProxyStatus, Status
from isoline.api.isoline.parameters import GatewayParameters
from isoline.api.isoline.route_policy import RoutePolicy, RoutePolicyStatus
from isoline.api.kinds import KINDS
from isoline.api.schema.declarations import Constraint, Length, OneOf, Pattern, Range, Record, Unique
from isoline.api.schema.reading import fields_of, unwrap
from isoline.api.schema.resource import Resource

Json = dict[str, Any]

OUR_GROUP = "isoline.dev"
HTTPPROXY_GROUP = HTTPProxy.group

_SHORT_NAMES = {
    "HTTPProxy": ["proxy", "proxies"],
    "TLSCertificateDelegation": ["tlscerts"],
    "ExtensionService": ["extensionservice", "extensionservices"],
}
_PROXY_COLUMNS = {
    "FQDN": ".spec.virtualhost.fqdn",
    "TLS Secret": ".spec.virtualhost.tls.secretName",
    "Status": ".status.currentStatus",
    "Status Description": ".status.description",
}
_POLICY_COLUMNS = {
    "Accepted": '.status.conditions[?(@.type=="Accepted")].status',
    "Ready": '.status.conditions[?(@.type=="isoline.dev/Ready")].status',
    "Message": '.status.conditions[?(@.type=="Accepted")].message',
}
_COLUMNS: dict[type[Resource], dict[str, str]] = {HTTPProxy: _PROXY_COLUMNS, RoutePolicy: _POLICY_COLUMNS}
_STATUSES: dict[type[Resource], type[Record]] = {HTTPProxy: ProxyStatus, RoutePolicy: RoutePolicyStatus}
_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean"}
_COUNTED = {"string": "Length", "array": "Items", "object": "Properties"}


def definitions(group: str = OUR_GROUP) -> list[Json]:
    found = [(kind, _definition(kind)) for kind in KINDS if kind.group == group]
    return [each if kind is GatewayParameters else _with_status(kind, each) for kind, each in found]


def _with_status(kind: type[Resource], definition: Json) -> Json:
    """Contour's kinds have the short names and columns of its own CRDs."""
    if kind.kind in _SHORT_NAMES:
        definition["spec"]["names"]["shortNames"] = _SHORT_NAMES[kind.kind]
    (version,) = definition["spec"]["versions"]
    version["subresources"] = {"status": {}}
    status = _record_schema(_STATUSES.get(kind, Status), version["name"])
    version["schema"]["openAPIV3Schema"]["properties"]["status"] = status
    if kind is HTTPProxy:
        status["default"] = {"currentStatus": "NotReconciled", "description": "Waiting for controller"}
    if kind in _COLUMNS:
        version["additionalPrinterColumns"] = [
            {"name": name, "type": "string", "jsonPath": path} for name, path in _COLUMNS[kind].items()
        ]
    return definition


def _definition(kind: type[Resource]) -> Json:
    (version,) = kind.versions
    (spec,) = (field for field in fields_of(kind, version) if field.key == "spec")
    schema = {
        "description": _prose(kind.__doc__),
        "type": "object",
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": _schema(spec.type, spec.constraints, version),
        },
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{kind.group}"},
        "spec": {
            "group": kind.group,
            "names": {
                "kind": kind.kind,
                "plural": kind.plural,
                "singular": kind.kind.lower(),
                "categories": ["isoline"],
            },
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [
                {"name": version, "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
            ],
        },
    }


def _schema(bare: Any, constraints: tuple[Constraint, ...], version: str) -> Json:
    schema: Json
    if origin := typing.get_origin(bare):
        member, member_constraints, _ = unwrap(typing.get_args(bare)[0], version)
        kind, key = ("array", "items") if origin is tuple else ("object", "additionalProperties")
        schema = {"type": kind, key: _schema(member, member_constraints, version)}
    elif issubclass(bare, Record):
        schema = _record_schema(bare, version)
    else:
        schema = {"type": _SCALARS[bare]} | ({"format": "int32"} if bare is int else {})
    for constraint in constraints:
        schema |= _keywords(constraint, schema["type"])
    return schema


def _record_schema(record: type[Record], version: str) -> Json:
    fields, descriptions = fields_of(record, version), _field_docstrings(record)
    properties = {}
    for field in fields:
        schema = _schema(field.type, field.constraints, version)
        if field.attribute in descriptions:
            # A field's own description outranks its record's, and comes first.
            schema.pop("description", None)
            schema = {"description": descriptions[field.attribute]} | schema
        if not field.required and type(field.default) in _SCALARS and field.default:  # Zero stands for unset.
            schema["default"] = field.default
        properties[field.key] = schema
    required = [field.key for field in fields if field.required]
    parts = {"description": _prose(record.__doc__), "type": "object", "required": required}
    return {key: value for key, value in parts.items() if value} | {"properties": properties}


def _keywords(constraint: Constraint, kind: str) -> Json:
    match constraint:
        case Length(minimum, maximum):
            bounds = {f"min{_COUNTED[kind]}": minimum, f"max{_COUNTED[kind]}": maximum}
            return {key: bound for key, bound in bounds.items() if bound}
        case Range(minimum, maximum):
            return {"minimum": minimum, "maximum": maximum} | (
                {"format": "int64"} if maximum >= 2**31 else {}
            )
        case Pattern(regex):
            return {"pattern": f"^(?:{regex})$"}
        case OneOf(values):
            return {"enum": list(values)}
        case Unique(()):
            return {"x-kubernetes-list-type": "set"}
        case Unique(("type",)):
            return {"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}
    return {}


def _field_docstrings(record: type[Record]) -> dict[str, str]:
    """Python drops the string that follows a field, so read it from the source."""
    (definition,) = ast.parse(inspect.getsource(record)).body
    assert isinstance(definition, ast.ClassDef)
    (base,) = record.__bases__
    found = {} if base is Record else _field_docstrings(base)
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = _prose(text)
    return found


def _prose(docstring: str | None) -> str:
    return " ".join((docstring or "").split())


def as_yaml(group: str = OUR_GROUP) -> str:
    header = "# Generated from the records in isoline.api by `make manifests`.\n"
    return header + yaml.safe_dump_all(definitions(group), sort_keys=False, width=110)


if __name__ == "__main__":
    sys.stdout.write(as_yaml())
