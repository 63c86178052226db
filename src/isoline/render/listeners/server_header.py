"""The Server header of responses.

Envoy's own setting for it acts last, and would undo a rule's change. So the route table writes the header,
and rules change it afterwards.
"""

from envoy.extensions.filters.http.header_mutation.v3.header_mutation_pb2 import HeaderMutationPerRoute

from isoline.model.rules import HeaderChanges
from isoline.render.filters.composite import MARKS_FILTER
from isoline.render.protos import Fields, pack
from isoline.render.routes.headers import headers_to_add

_NAME = "server"
_ACTIONS = {"overwrite": "OVERWRITE_IF_EXISTS_OR_ADD", "append_if_absent": "ADD_IF_ABSENT"}
_NO_ROUTE = {"response_flag_filter": {"flags": ["NR"]}}


def server_headers(transformation: str) -> list[Fields]:
    """The headers that a route table adds to responses."""
    action = _ACTIONS.get(transformation)
    return headers_to_add([(_NAME, "envoy")], action) if action else []


def server_header_mappers(transformation: str) -> list[Fields]:
    """For the connection manager, which answers 404 where no route table does."""
    return [{"filter": _NO_ROUTE, "headers_to_add": [header]} for header in server_headers(transformation)]


def backend_server_header(backend: HeaderChanges, rule: HeaderChanges) -> Fields:
    """Per-filter settings. The route table overwrites a backend's Server header, so a filter redoes it."""
    if _NAME not in (*backend.remove, *(name for name, _ in backend.set)):
        return {}
    both = backend.then(rule)
    written = [
        *headers_to_add(each for each in both.set if each[0] == _NAME),
        *headers_to_add((each for each in both.add if each[0] == _NAME), "APPEND_IF_EXISTS_OR_ADD"),
    ]
    mutations = [{"remove": _NAME}, *({"append": header} for header in written)]
    return {MARKS_FILTER.name: pack(HeaderMutationPerRoute(mutations={"response_mutations": mutations}))}
