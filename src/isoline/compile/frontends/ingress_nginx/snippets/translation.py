"""Snippets and the ConfigMap's headers as changes to an Ingress's locations.

An `if` becomes a location of its own, with one more condition, just before the one that it is in.
"""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.ingress import Ingress
from isoline.compile.default_gateway.precedence import rank, string_prefix
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import (
    UNSUPPORTED,
    Annotations,
    annotation_origin,
    written,
)
from isoline.compile.frontends.ingress_nginx.forward_auth import answer_variables
from isoline.compile.frontends.ingress_nginx.locations import Location, Source, Spec
from isoline.compile.frontends.ingress_nginx.permissions import refusal
from isoline.compile.frontends.ingress_nginx.servers import Server
from isoline.compile.frontends.ingress_nginx.snippets import effects
from isoline.compile.frontends.ingress_nginx.snippets.addresses import NOBODY
from isoline.compile.frontends.ingress_nginx.snippets.blocks import Answer, Block, read_snippet
from isoline.compile.frontends.ingress_nginx.snippets.conditions import compared, searched
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError
from isoline.compile.objects import seniority
from isoline.model.matching.hostnames import is_wildcard
from isoline.model.matching.matches import Match, PathKind, ValueKind, ValueMatch
from isoline.model.matching.path_escapes import normal_spelling
from isoline.model.record import Origin
from isoline.model.rules import Forward, Respond

_ALLOW_LISTS = ("whitelist-source-range", "allowlist-source-range")
_NOT_ALLOWED = "since no ConfigMap sets allow-snippet-annotations"
_MOST_COMBINATIONS = 64
_LONGER_THAN_ANY_PATH = 1 << 20


class _Snippet(NamedTuple):
    origin: Origin
    block: Block


@contextlib.contextmanager
def translating(origin: Origin) -> Iterator[None]:
    try:
        yield
    except SnippetError as error:
        message = f"may be a protection, and cannot be translated: {error}"
        raise PolicyError(origin, UNSUPPORTED, message) from None


def with_snippets(source: Source, server: Server, locations: list[Location]) -> list[Location]:
    settings, annotations = source.settings, source.annotations
    owner = _server_snippets_owner(source, server)
    if not settings.has_config_map:
        _check_older_namespace(source, server, owner)
    outer = [*(_Snippet(*each) for each in settings.blocks), *_of_config_map(source, "server-snippet")]
    inner = [*_of_ingress(annotations, "configuration-snippet"), *_of_config_map(source, "location-snippet")]
    for origin, block in _of_ingress(owner, "server-snippet"):
        if settings.allows_snippets or not server.is_shared:
            outer.append(_Snippet(origin, block))
        else:
            if owner is annotations:
                message = f"is not applied to other namespaces' paths on {server.hostname}, {_NOT_ALLOWED}"
                annotations.warn("server-snippet", message)
            # Nested in the namespace's own paths, a `location` takes no other's requests.
            outer.append(_Snippet(origin, dataclasses.replace(block, locations=[])))
            inner.insert(0, _Snippet(origin, Block(locations=sorted(block.locations, key=_precedence))))
    if not (outer or inner):
        return locations
    # Each test outside the locations is repeated for each block inside them.
    tests = sum(len(each.block.branches) for each in outer)
    if tests * sum(each.block.size for each in inner) > _MOST_COMBINATIONS:
        with translating(inner[0].origin):
            raise SnippetError(
                f"its blocks and the server's make more than {_MOST_COMBINATIONS} combinations"
            )
    translator = _Translator(source, server, outer)
    changed = [new for each in locations for new in translator.within(each, inner)]
    # Each Ingress of the host adds these, so that they stay when one is closed. The merge keeps one copy.
    changed += (new for each in outer for new in translator.own_locations(each, server.has_regexes))
    return [new for each in changed for new in translator.after_the_servers_tests(each, inner)]


def _server_snippets_owner(source: Source, server: Server) -> Annotations | None:
    """The oldest of the host where snippets are allowed, and otherwise the oldest of the namespace."""
    name, settings, annotations = "server-snippet", source.settings, source.annotations
    annotations.accept(name)
    own = source.of_namespace(server, name)
    owner = source.host_wide(server, name) if settings.allows_snippets else own
    if owner and refusal(owner, settings):  # It closes only its own Ingress.
        owner = own if own and not refusal(own, settings) else None
    if own and owner and own.text(name) != owner.text(name) and not refusal(own, settings):
        for origin, block in _of_ingress(own, name):
            if block.may_refuse:
                message = f"may be a protection, and the older {owner.ref} has one for {server.hostname}"
                raise PolicyError(origin, UNSUPPORTED, message)
    if name in annotations and owner is not annotations:
        annotations.ignore(name, f"an older Ingress has one for {server.hostname}")
    return owner


def _check_older_namespace(source: Source, server: Server, own: Annotations | None) -> None:
    """A newcomer may not serve what the host's first namespace refuses, nor be put under its snippet."""
    name, ingress = "server-snippet", source.ingress
    ref = server.owner(name, server.oldest.namespace)
    if ref is None or ref.namespace == ingress.ref.namespace:
        return
    older = source.inputs.objects.of(Ingress).get(ref)
    if older is None or seniority(ingress) < seniority(older):
        return
    text = written(older)[name]
    if own and own.text(name) == text:
        return
    for origin, block in _read(annotation_origin(ref, name), text):
        if block.may_refuse:
            message = f"may protect all of {server.hostname}, and cannot cover this namespace, {_NOT_ALLOWED}"
            raise PolicyError(origin, UNSUPPORTED, message)


def _precedence(location: tuple[str, str, Block]) -> tuple[int, int]:
    modifier, path, _ = location
    return (2, 0) if modifier.startswith("~") else ({"=": 0, "^~": 1, "": 3}[modifier], -len(path))


def _of_ingress(annotations: Annotations | None, name: str) -> list[_Snippet]:
    return _read(annotations.origin(name), annotations.text(name)) if annotations else []


def _of_config_map(source: Source, key: str) -> list[_Snippet]:
    return _read(source.settings.origin_of(key), source.settings.text(key))


def _read(origin: Origin, text: str) -> list[_Snippet]:
    if not text:
        return []
    with translating(origin):
        return [_Snippet(origin, read_snippet(text))]


class _Translator:
    """`outer` are the snippets around all of a server's locations, outermost first."""

    def __init__(self, source: Source, server: Server, outer: Sequence[_Snippet]) -> None:
        self._source, self._outer = source, outer
        ref = source.ingress.ref
        self._constants = {"namespace": ref.namespace, "ingress_name": ref.name}
        self._constants |= answer_variables(source)
        if not is_wildcard(server.hostname):
            self._constants |= dict.fromkeys(("host", "server_name"), server.hostname)

    def within(self, location: Location, inner: Sequence[_Snippet]) -> list[Location]:
        location = replace(location, specs=(*self._address_lists(inner), *location.specs))
        first: list[Location] = []
        last: list[Location] = []
        for origin, block in inner:
            for modifier, path, nested in block.locations:
                with translating(origin):
                    test = (modifier, path) if modifier in ("=", "~", "~*") else ("~", f"^{re.escape(path)}")
                    found = _narrowed(location, (compared("$uri", *test),))
                    first.append(self._located(found, [*inner, _Snippet(origin, nested)]))
        for origin, block in inner:
            for tests, branch in block.branches:
                variant = self._variant(_narrowed(location, tests), [*inner, _Snippet(origin, branch)])
                (first if branch.is_final else last).append(variant)
        # Of the tests that hold, the first with a `return` ends the request, and otherwise the last counts.
        return _in_order([*first, *reversed(last), self._variant(location, inner)])

    def _address_lists(self, inner: Sequence[_Snippet]) -> list[Spec]:
        """An annotation's allow list ends in `deny all`, and a location with a list inherits none."""
        annotations = self._source.annotations
        if any(map(annotations.text, _ALLOW_LISTS)):
            return []
        inherits = not (
            annotations.text("denylist-source-range") or any(each.block.addresses for each in inner)
        )
        snippets = self._outer if inherits else inner
        return [Spec(origin, block.addresses) for origin, block in snippets if block.addresses]

    def own_locations(self, snippet: _Snippet, is_regex: bool) -> Iterator[Location]:
        origin = snippet.origin
        for position, (modifier, path, block) in enumerate(snippet.block.locations):
            with translating(origin):
                match = _match(modifier, path, is_regex)
            # nginx tries regular expressions as they come, and a snippet's come first.
            longer = _LONGER_THAN_ANY_PATH - position - len(match.path)
            precedence = rank(match, "", "", position, 0, lost=longer * (match.path_kind is PathKind.REGEX))
            location, own = Location(origin, path, match, precedence, Respond(404)), _Snippet(origin, block)
            branches = (
                self._variant(_narrowed(location, tests), [own, _Snippet(origin, each)])
                for tests, each in block.branches
                if each.answer
            )
            yield from _in_order([*branches, self._located(location, [own])])

    def after_the_servers_tests(self, location: Location, inner: Sequence[_Snippet]) -> list[Location]:
        answers = []
        # Such an answer gets only the server's headers.
        origins = {each.origin for each in (*self._outer, *inner)}
        bare = replace(location, specs=tuple(each for each in location.specs if each.origin not in origins))
        for origin, block in self._outer:
            for tests, branch in block.branches:
                with translating(origin):
                    if not branch.answer or branch != Block(answer=branch.answer):
                        raise SnippetError("outside a location, an if or a rewrite may only answer")
                answers.append(self._variant(_narrowed(bare, tests), [_Snippet(origin, branch)]))
            if block.answer:
                return _in_order(
                    [*answers, self._variant(bare, [_Snippet(origin, Block(answer=block.answer))])]
                )
        return _in_order([*answers, location])

    def _located(self, location: Location, inner: Sequence[_Snippet]) -> Location:
        """The last is a `location` block. It has no backend: without a `return`, nginx looks for a file."""
        origin, block = inner[-1]
        answer = block.answer or Answer(403 if block.addresses == NOBODY else 404)
        found = self._variant(location, [*inner, _Snippet(origin, Block(answer=answer))])
        if block.answer or not block.addresses or block.addresses == NOBODY:
            return found
        return found.with_specs(Spec(origin, block.addresses, on_redirects=True))

    def _variant(self, location: Location, inner: Sequence[_Snippet]) -> Location:
        """The location under these blocks. The innermost that answers or rewrites decides."""
        snippets, constants = [*self._outer, *inner], self._constants | _of_backend(location)
        settings = {name: value for each in snippets for name, value in each.block.settings.items()}
        for origin, block in [each for each in inner if each.block.is_final][-1:]:
            with translating(origin):
                if block.answer:
                    type_ = settings.get("default_type", "text/html")
                    location = effects.answered(location, origin, block.answer, type_, constants)
                else:
                    rewrite = Spec(origin, RoutePolicySpec(path_rewrite_policy=block.path))
                    location = location.with_specs(rewrite)
        # A block with an `add_header` inherits none, and no location inherits a `proxy_set_header`.
        adding = max((position for position, each in enumerate(snippets) if each.block.added), default=0)
        for position, (origin, block) in enumerate(snippets):
            added, proxied = (
                block.added * (position == adding),
                block.proxied if position >= len(self._outer) else {},
            )
            with translating(origin):
                specs = effects.header_specs(
                    origin, dataclasses.replace(block, added=added, proxied=proxied), constants
                )
                location = location.with_specs(*specs)
                if block.settings:
                    location = effects.with_server_name(location, settings, constants)
        return location


def _of_backend(location: Location) -> dict[str, str]:
    backends = location.action.backends if isinstance(location.action, Forward) else ()
    if not (upstream := backends[0].upstream if backends else None):
        return dict.fromkeys(("service_name", "service_port", "proxy_host"), "")
    upstream = (upstream.blend[0].upstream if upstream.blend else None) or upstream
    service, port = upstream.service, str(upstream.port)
    return {
        "service_name": service.name,
        "service_port": port,
        "proxy_host": f"{service.namespace}-{service.name}-{port}",
    }


def _narrowed(location: Location, tests: tuple[ValueMatch, ...]) -> Location:
    match = location.match
    for test in tests:
        if test == ValueMatch(":method", ValueKind.EXACT, test.value) and not match.method:
            match = replace(match, method=test.value)
        else:
            match = replace(match, headers=(*match.headers, test))
    return replace(location, match=match)


def _in_order(locations: list[Location]) -> list[Location]:
    """They have one rank."""
    if len(locations) == 1:
        return locations
    return [replace(each, rank=(*each.rank, position)) for position, each in enumerate(locations)]


def _match(modifier: str, path: str, is_regex: bool) -> Match:
    if modifier.startswith("~"):
        return Match(PathKind.REGEX, searched(path, ignore_case=modifier == "~*"))
    if not path.startswith("/"):
        raise SnippetError("the path of a location does not start with /")
    path = normal_spelling(path)
    if modifier == "^~" and is_regex:
        return Match(PathKind.REGEX, f"{re.escape(path)}.*")
    return Match(PathKind.EXACT, path) if modifier == "=" else string_prefix(path)
