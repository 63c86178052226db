"""A Gateway's resources as Envoy's JSON, with secrets redacted."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryResponse
from google.protobuf.json_format import MessageToDict

from isoline.model.matching.hostnames import broader
from isoline.model.redaction import REDACTED, is_public, with_queries_redacted
from isoline.render.filters import filter_list
from isoline.render.listeners.internal_listeners import CREDENTIALS_PREFIX
from isoline.render.output import Kind, Part, Resource, RouteTable, Update, assemble
from isoline.render.protos import Fields

_SECTIONS = {
    Kind.LISTENER: "listeners",
    Kind.CHAIN: "filterChains",
    Kind.FILTER: "filters",
    Kind.SCOPE: "scopes",
    Kind.TABLE: "routeTables",
    Kind.CLUSTER: "clusters",
    Kind.ENDPOINTS: "endpoints",
    Kind.SECRET: "secrets",
    Kind.RUNTIME: "runtime",
}
_PUBLIC_BYTES = ("certificate_chain", "trusted_ca", "crl")
"""Any other inline bytes are withheld, so that a new use of a Secret is redacted by default."""
_NAMED_VALUES = ("header", "headers", "initial_metadata", "query_parameters")


def dump(whole: Update, hostname: str | None = None) -> dict[str, list[Fields]]:
    """`whole` is a Gateway's first update. With `hostname`, only its routes and backends are kept."""
    hostnames = {hostname, *broader(hostname)} if hostname else None
    parts = [each for each in whole.parts.values() if each]
    used = frozenset(name for part in parts for name in part.clusters)
    parts = [each for each in parts if not hostnames or each.hostname.rpartition("/")[2] in hostnames]
    resources = [
        (kind, filter_list.narrowed(each, used) if name in filter_list.LISTS else each)
        for (kind, name), each in whole.resources.items()
        if each
    ]
    if hostname:
        clusters = {name for part in parts for name in part.clusters}
        backends = (Kind.CLUSTER, Kind.ENDPOINTS)
        resources = [(kind, each) for kind, each in resources if kind in backends and each.name in clusters]
    sections: dict[str, list[Fields]] = {title: [] for title in _SECTIONS.values()}
    for kind, resource in sorted([*resources, *_routing(parts)], key=lambda each: each[1].name):
        packed = DeltaDiscoveryResponse.FromString(resource.wire).resources[0].resource
        fields = MessageToDict(packed, preserving_proto_field_name=True)
        if kind is Kind.TABLE and resource.name.startswith(CREDENTIALS_PREFIX):
            fields["virtual_hosts"] = REDACTED
        sections[_SECTIONS[kind]].append(_redacted(fields))
    return sections


def _routing(parts: list[Part]) -> Iterator[tuple[Kind, Resource]]:
    tables: dict[RouteTable, list[Part]] = defaultdict(list)
    for part in parts:
        tables[part.table].append(part)
        if part.scope:
            yield Kind.SCOPE, part.scope
    yield from ((Kind.TABLE, assemble(table, members)) for table, members in tables.items())


def _redacted(value: Any, field: str = "") -> Any:
    if isinstance(value, list):
        return [_redacted(each, field) for each in value]
    if field == "uri" and isinstance(value, str):
        return with_queries_redacted(value)
    if not isinstance(value, dict):
        return value
    if "inline_bytes" in value and field not in _PUBLIC_BYTES:
        return {"inline_bytes": REDACTED}
    if field == "context_extensions":
        return dict.fromkeys(sorted(value), REDACTED)
    if field in _NAMED_VALUES and not is_public(value.get("key") or value.get("name") or ""):
        value = value | {each: REDACTED for each in ("value", "string_match") if each in value}
    # Protobuf yields a map's entries in another order on every run.
    names = sorted(value, key=lambda name: (name not in ("@type", "name"), name))
    return {name: _redacted(value[name], name) for name in names}
