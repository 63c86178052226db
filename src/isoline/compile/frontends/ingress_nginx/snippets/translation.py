"""Snippets and the ConfigMap's headers as changes to an Ingress's locations.

An `if` becomes a location of its own, with one more condition, just before the one that it is in.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.contour.policies import DirectResponsePolicy, HeadersPolicy, HeaderValue
from isoline.api.isoline.headers import AddedHeader, ResponseHeadersPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.default_gateway.precedence import rank, string_prefix
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import UNSUPPORTED, Annotations
from isoline.compile.frontends.ingress_nginx.forward_auth import answer_variables
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.permissions import refusal
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets.addresses import EVERYONE, NOBODY, only
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Answer, Block, read_snippet
from isoline.compile.frontends.ingress_nginx.snippets.conditions import compared, searched
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.frontends.ingress_nginx.snippets.variables import translated
from isoline.compile.policies.answers import direct_response
from isoline.compile.policies.headers import has_variables
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin
from isoline.model.rules import Forward, Respond

_ALLOW_LISTS = ("whitelist-source-range", "allowlist-source-range")
_LONGER_THAN_ANY_PATH = 1 << 20


class _Snippet(NamedTuple):
    origin: Origin
    block: Block


def not_understood(origin: Origin, error: SnippetError) -> PolicyError:
    return PolicyError(origin, UNSUPPORTED, f"may be a protection, and cannot be translated: {error}")


def with_snippets(source: Source, server: Server, locations: list[Location]) -> list[Location]:
    settings, annotations = source.settings, source.annotations
    annotations.accept("server-snippet")  # Only the host's oldest counts.
    owner = source.host_wide(server, "server-snippet")
    if owner and refusal(owner, settings):  # It closes only its own Ingress.
        owner.accept("server-snippet")
        owner = None
    if "server-snippet" in annotations and owner is not annotations:
        annotations.ignore("server-snippet", f"an older Ingress has one for {server.hostname}")
    outer = [
        *(_Snippet(*each) for each in settings.blocks),
        *_of_config_map(source, "server-snippet"),
        *_of_ingress(owner, "server-snippet"),
    ]
    inner = [*_of_ingress(annotations, "configuration-snippet"), *_of_config_map(source, "location-snippet")]
    if not (outer or inner):
        return locations
    translator = _Translator(source, server, outer)
    is_regex = any(each.match.path_kind is PathKind.REGEX for each in locations)
    changed = [new for each in locations for new in translator.within(each, inner)]
    # Each Ingress of the host adds these, so that they stay when one is closed. The merge keeps one copy.
    changed += (new for each in outer for new in translator.own_locations(each, is_regex))
    return [new for each in changed for new in translator.after_the_servers_tests(each)]


def _of_ingress(annotations: Annotations | None, name: str) -> list[_Snippet]:
    return _read(annotations.origin(name), annotations.text(name)) if annotations else []


def _of_config_map(source: Source, key: str) -> list[_Snippet]:
    return _read(source.settings.origin_of(key), source.settings.text(key))


def _read(origin: Origin, text: str) -> list[_Snippet]:
    try:
        return [_Snippet(origin, read_snippet(text))] if text else []
    except SnippetError as error:
        raise not_understood(origin, error) from None


class _Translator:
    """`outer` are the snippets around all of a server's locations, outermost first."""

    def __init__(self, source: Source, server: Server, outer: Sequence[_Snippet]) -> None:
        self._source, self._outer = source, outer
        ref = source.ingress.ref
        self._constants = {"namespace": ref.namespace, "ingress_name": ref.name}
        self._constants |= answer_variables(source)
        if not (is_wildcard(server.hostname) or "server-alias" in dict(server.owners)):
            self._constants |= dict.fromkeys(("host", "server_name"), server.hostname)

    def within(self, location: Location, inner: Sequence[_Snippet]) -> list[Location]:
        # In nginx the annotation's list ends in `deny all`, and a location with a list inherits none.
        allows = any(map(self._source.annotations.text, _ALLOW_LISTS))
        has_list = allows or bool(self._source.annotations.text("denylist-source-range"))
        listing = [] if allows else inner if has_list else _with_lists(inner) or self._outer
        lists = (Spec(origin, block.addresses) for origin, block in listing if block.addresses)
        location = replace(location, specs=(*lists, *location.specs))
        answering: list[Location] = []
        others: list[Location] = []
        for origin, block in inner:
            for modifier, path, nested in block.locations:
                found = self._located(_Snippet(origin, nested), location, inner)
                answering.append(_narrowed(found, _test_of_uri(origin, modifier, path)))
        final = next((each for each in inner if each.block.answer), None)
        for origin, block in inner[: inner.index(final) + 1] if final else inner:
            for test, branch in block.branches:
                own = _Snippet(origin, branch)
                variant = self._variant(location, [*inner, own], own if branch.answer else final)
                (answering if branch.answer else others).append(_narrowed(variant, test))
        # Of the tests that hold, the first with a `return` ends the request, and otherwise the last counts.
        return _in_order([*answering, *reversed(others), self._variant(location, inner, final)])

    def own_locations(self, snippet: _Snippet, is_regex: bool) -> Iterator[Location]:
        origin = snippet.origin
        for position, (modifier, path, block) in enumerate(snippet.block.locations):
            match = _match(origin, modifier, path, is_regex)
            # nginx tries regular expressions as they come, and a snippet's come first.
            longer = _LONGER_THAN_ANY_PATH - position - len(match.path)
            precedence = rank(match, "", "", position, 0, lost=longer * (match.path_kind is PathKind.REGEX))
            location, own = Location(origin, path, match, precedence, Respond(404)), _Snippet(origin, block)
            branches = (
                _narrowed(
                    self._variant(location, [own, _Snippet(origin, each)], _Snippet(origin, each)), test
                )
                for test, each in block.branches
                if each.answer
            )
            yield from _in_order([*branches, self._located(own, location, ())])

    def after_the_servers_tests(self, location: Location) -> list[Location]:
        answers = []
        for origin, block in self._outer:
            for test, branch in block.branches:
                if not branch.answer or branch != Block(answer=branch.answer):
                    raise not_understood(
                        origin, SnippetError("an if outside a location has more than a return")
                    )
                answers.append(_narrowed(self._variant(location, (), _Snippet(origin, branch)), test))
            if block.answer:
                return _in_order([*answers, self._variant(location, (), _Snippet(origin, block))])
        return _in_order([*answers, location])

    def _located(self, own: _Snippet, location: Location, inner: Sequence[_Snippet]) -> Location:
        """A `location` block has no backend: without a `return`, nginx looks for a file."""
        origin, block = own
        if block.answer:
            answer = own
        else:
            answer = _Snippet(origin, Block(answer=Answer(403 if block.addresses == NOBODY else 404)))
        found = self._variant(location, [*inner, own], answer)
        assert isinstance(found.action, Respond)
        if found.action.status < 400 or found.action.denies:
            return found
        # The block hides a path. With an access control, the path's other spellings are refused too.
        listed = None if block.answer else block.addresses
        return replace(found, specs=(*found.specs, Spec(origin, listed or only(EVERYONE), on_redirects=True)))

    def _variant(self, location: Location, inner: Sequence[_Snippet], answering: _Snippet | None) -> Location:
        specs = location.specs
        if answering and (answer := answering.block.answer):
            # nginx answers before it redirects to HTTPS, and before it checks the client.
            origin, written = answering.origin, {each.origin for each in (*self._outer, *inner)}
            specs = tuple(each for each in specs if each.on_redirects and each.origin not in written)
            action = direct_response(
                origin, DirectResponsePolicy(status_code=answer.status, body=answer.body)
            )
            location = replace(location, action=action, answers_first=True)
            types = (each.block.content_type for each in reversed([*self._outer, *inner]))
            headers = {"content-type": next(filter(None, types), "text/html")} if answer.body else {}
            headers |= {"location": answer.url} if answer.url else {}
            specs += tuple(self._headers(_Snippet(origin, Block(response=headers)), location, True, True))
        snippets = [*self._outer, *inner]
        # A block with an `add_header` inherits none.
        adding = next((each for each in reversed(snippets) if each.block.added), None)
        for position, each in enumerate(snippets):
            specs += tuple(self._headers(each, location, each is adding, position >= len(self._outer)))
        return replace(location, specs=specs)

    def _headers(self, snippet: _Snippet, location: Location, adds: bool, is_inner: bool) -> Iterator[Spec]:
        origin, block = snippet
        constants = self._constants | _of_backend(location)
        try:
            request, response = (
                {name: translated(value, constants) for name, value in headers.items()}
                for headers in (block.request | (block.proxied if is_inner else {}), block.response)
            )
            added = tuple(
                AddedHeader(name=name, value=text, except_errors=not (always or has_variables(text)))
                for name, value, always in (block.added if adds else ())
                if (text := translated(value, constants))
            )
        except SnippetError as error:
            raise not_understood(origin, error) from None
        if request or response or added:
            spec = RoutePolicySpec(
                request_headers_policy=HeadersPolicy(set=_set(request), remove=_removed(request))
                if request
                else None,
                response_headers_policy=ResponseHeadersPolicy(
                    set=_set(response), remove=_removed(response), add=added
                )
                if response or added
                else None,
            )
            yield Spec(origin, spec, on_redirects=True)


def _set(headers: dict[str, str]) -> tuple[HeaderValue, ...]:
    return tuple(HeaderValue(name=name, value=value) for name, value in headers.items() if value)


def _removed(headers: dict[str, str]) -> tuple[str, ...]:
    return tuple(name for name, value in headers.items() if not value)


def _of_backend(location: Location) -> dict[str, str]:
    backends = location.action.backends if isinstance(location.action, Forward) else ()
    upstream = backends[0].upstream if backends else None
    name, port = (upstream.service.name, str(upstream.port)) if upstream else ("", "")
    return {"service_name": name, "service_port": port}


def _with_lists(snippets: Sequence[_Snippet]) -> list[_Snippet]:
    return [each for each in snippets if each.block.addresses]


def _narrowed(location: Location, test: ValueMatch) -> Location:
    match = location.match
    if test == ValueMatch(":method", ValueKind.EXACT, test.value) and not match.method:
        return replace(location, match=replace(match, method=test.value))
    return replace(location, match=replace(match, headers=(*match.headers, test)))


def _in_order(locations: list[Location]) -> list[Location]:
    """They have one rank."""
    if len(locations) == 1:
        return locations
    return [replace(each, rank=(*each.rank, position)) for position, each in enumerate(locations)]


def _match(origin: Origin, modifier: str, path: str, is_regex: bool) -> Match:
    try:
        if modifier.startswith("~"):
            return Match(PathKind.REGEX, searched(path, ignore_case=modifier == "~*"))
        if not path.startswith("/"):
            raise SnippetError("the path of a location does not start with /")
    except SnippetError as error:
        raise not_understood(origin, error) from None
    path = normal_spelling(path)
    if modifier == "^~" and is_regex:
        return Match(PathKind.REGEX, f"{re.escape(path)}.*")
    return Match(PathKind.EXACT, path) if modifier == "=" else string_prefix(path)


def _test_of_uri(origin: Origin, modifier: str, path: str) -> ValueMatch:
    try:
        return compared(
            "$uri", *((modifier, path) if modifier in ("=", "~", "~*") else ("~", f"^{re.escape(path)}"))
        )
    except SnippetError as error:
        raise not_understood(origin, error) from None
