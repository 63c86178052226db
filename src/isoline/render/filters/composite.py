"""Slots: composite filters that a route fills with a whole filter, where Envoy has no per-route settings.

A slot holds one filter, never a chain: Envoy skips the rest of a chain once a filter in it has paused.
"""

import functools
from collections.abc import Callable, Mapping, Sequence

from envoy.extensions.common.matching.v3.extension_matcher_pb2 import (
    ExtensionWithMatcher,
    ExtensionWithMatcherPerRoute,
)
from envoy.extensions.filters.http.composite.v3.composite_pb2 import Composite, ExecuteFilterAction
from envoy.extensions.filters.http.header_mutation.v3 import header_mutation_pb2
from envoy.type.matcher.v3.http_inputs_pb2 import HttpRequestHeaderMatchInput
from google.protobuf.message import Message

from isoline.model.rules import HeaderValue, Rule
from isoline.render.filters.base import HttpFilter
from isoline.render.protos import Fields, extension
from isoline.render.routes.headers import headers_to_add

MARKS_HEADER = "x-isoline-marks"
"""An internal header with marks: values that slots match on. The request's first route writes it."""
MARKS_FILTER = HttpFilter("marks", header_mutation_pb2.HeaderMutation(), lambda _: None)
"""The filter that writes the marks header, replacing any that the client sent."""
MARKS_AGAIN = HttpFilter("marks.again", header_mutation_pb2.HeaderMutation(), lambda _: None)
"""Replaces the marks with those of the rule that matches after an authorization server's changes."""


def matching(regex: str) -> Fields:
    """A test of a value, for a predicate."""
    return {"safe_regex": {"google_re2": {}, "regex": regex}}


ANY_VALUE = matching(r"\C+")


def slot(
    name: str,
    filter_for: Callable[[Rule], Fields | None],
    *,
    unless_marked: Callable[[Fields], str] | None = None,
    defaults: Mapping[str, Fields] | None = None,
) -> HttpFilter:
    """A slot that runs the filter which `filter_for` builds for the rule.

    That filter is skipped if the request has the mark which `unless_marked` computes from it. `defaults` maps
    marks to filters on the listener, which run for routes that do not fill the slot.
    """
    run = functools.partial(_run, name)

    def for_rule(rule: Rule) -> Message | None:
        if (inner_filter := filter_for(rule)) is None:
            return None
        matcher: Fields = {"on_no_match": run(inner_filter)}
        if unless_marked:
            matcher = _first_of(
                [({"not_matcher": is_marked(unless_marked(inner_filter))}, run(inner_filter))]
            )
        filled: Message = ExtensionWithMatcherPerRoute(xds_matcher=matcher)
        return filled

    by_mark = (
        _first_of([(is_marked(mark), run(each)) for mark, each in defaults.items()]) if defaults else None
    )
    idle = ExtensionWithMatcher(extension_config=extension(name, Composite()), xds_matcher=by_mark)
    return HttpFilter(name, idle, for_rule)


def choice(name: str, choices_for: Callable[[Rule], list[tuple[Fields, Fields]]]) -> HttpFilter:
    """A slot that runs the first filter whose predicate holds, among a rule's (predicate, filter) pairs."""

    def for_rule(rule: Rule) -> Message | None:
        choices = [(test, _run(name, inner_filter)) for test, inner_filter in choices_for(rule)]
        return ExtensionWithMatcherPerRoute(xds_matcher=_first_of(choices)) if choices else None

    return HttpFilter(name, ExtensionWithMatcher(extension_config=extension(name, Composite())), for_rule)


def has_header(name: str, value_match: Fields) -> Fields:
    """A predicate on a request header."""
    header = extension("header", HttpRequestHeaderMatchInput(header_name=name))
    return {"single_predicate": {"input": header, "value_match": value_match}}


IS_UPGRADE = has_header("upgrade", ANY_VALUE)
"""Envoy removes this header from any other request. It sends a backend nothing but the headers until that has
accepted the upgrade, so a filter that skips an upgrade's data lets no body pass."""


def marks_config(marks: list[str], response: Sequence[tuple[str, HeaderValue]] = ()) -> Message:
    """A route's settings for MARKS_FILTER, which can set response headers too."""
    sides = {"request": [(MARKS_HEADER, ",".join(marks))] if marks else [], "response": response}
    mutations = {
        f"{side}_mutations": [{"append": each} for each in headers_to_add(sides[side])] for side in sides
    }
    settings: Message = header_mutation_pb2.HeaderMutationPerRoute(mutations=mutations)
    return settings


def _run(name: str, inner_filter: Fields) -> Fields:
    return {"action": extension(name, ExecuteFilterAction(typed_config=inner_filter))}


def is_marked(mark: str) -> Fields:
    return has_header(MARKS_HEADER, {"contains": mark})


def _first_of(choices: list[tuple[Fields, Fields]]) -> Fields:
    return {"matcher_list": {"matchers": [{"predicate": test, "on_match": then} for test, then in choices]}}
