"""What becomes of a request, in a form in which two configurations can be compared."""

from collections.abc import Hashable, Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import msgspec

from isoline.analyze.simulate import features
from isoline.analyze.simulate.features import POLICY, PROTECTIONS, UNORDERED, Feature, Withheld
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.rewriting import changed_path, location
from isoline.analyze.simulate.routing import Candidate, Lookup, Refusal
from isoline.analyze.simulate.targets import Target, targets
from isoline.identity import Ref
from isoline.model.gateways import Stream
from isoline.model.policies.forward_auth import ForwardAuth
from isoline.model.policies.jwt_authn import JwtAuthn
from isoline.model.record import Record
from isoline.model.redaction import with_queries_redacted
from isoline.model.rules import Forward, Redirect, Respond, Rule
from isoline.model.tables import Model
from isoline.model.upstreams import Upstream

ANSWER = "answer"
REFUSAL = "refusal"
"""The answer, where Envoy turns the request away on both sides and no rule has a part in that."""
OTHER_NAME = "over another name's connection"
"""Whether a host is served to a client that asked for another TLS server name."""
_PRECISION = 100_000
"""Shares are equal to within one part in so many, since the model rounds some."""


class Change(Record, frozen=True):
    aspect: str
    old: str | None
    new: str | None
    """None where that side has no such thing."""

    @property
    def is_protection(self) -> bool:
        return self.aspect in PROTECTIONS


class Branch(NamedTuple):
    """What happens to a share of the requests."""

    share: Fraction
    answer: Feature
    features: tuple[Feature, ...] = ()
    upstream: Upstream | None = None
    refuses: bool = False
    status: int | None = None
    """Set if Envoy answers by itself."""
    location: str = ""
    policies: tuple[Feature, ...] = ()


def outcome_of(model: Model, gateway: Ref, candidate: Candidate, request: Request) -> list[Branch]:
    action = candidate.action
    if isinstance(action, Refusal):
        answer = Feature(ANSWER, action.text, (action.status or action, ""))
        return [
            Branch(Fraction(1), answer, refuses=action is not Refusal.PASSED_THROUGH, status=action.status)
        ]
    if isinstance(action, Stream):
        steps = tuple(map(features.of_policy, action.address_filters))
        if action.idle_timeout:
            steps += (Feature("timeouts", f"{action.idle_timeout:g}s idle", action.idle_timeout),)
        policies, shares = tuple(features.of_attached(action.applied)), targets(model, gateway, action.shares)
        return [_to(each, None, steps)._replace(policies=policies) for each in shares]
    return [
        branch._replace(share=branch.share * share, policies=tuple(features.of_attached(rule.applied)))
        for share, rule in candidate.shares()
        for branch in _of_rule(model, gateway, rule, candidate, request)
    ]


def handshake(model: Model, gateway: Ref, lookup: Lookup) -> list[Branch]:
    is_closed = isinstance(action := lookup.last.action, Stream) and not action.shares
    found = [Feature("TLS", "no handshake" if is_closed else "passed through", None)]
    if termination := lookup.chain and lookup.chain.termination:
        pairs = (model.key_pairs.get((gateway, secret)) for secret in termination.certificates)
        versions, names = termination.versions, ", ".join(map(str, termination.certificates))
        ciphers = f", ciphers {':'.join(versions.ciphers)}" * bool(versions.ciphers)
        found = [
            Feature(
                "TLS", f"terminated, versions {versions.minimum} to {versions.maximum}{ciphers}", versions
            ),
            Feature("certificate", names, tuple(each and each.chain for each in pairs)),
        ]
        if termination.client_validation:
            found.append(features.client_certificate(termination.client_validation))
    return [Branch(Fraction(1), Feature(ANSWER, "", None), tuple(found))]


def changes(old: list[Branch], new: list[Branch]) -> tuple[Change, ...]:
    old, new = ([branch for branch in branches if branch.share] for branches in (old, new))
    before = _spread((each.share, each.answer) for each in old)
    after = _spread((each.share, each.answer) for each in new)
    found = [] if before.value == after.value else [_change(ANSWER, before, after)]
    # Where the kind of answer changes, the settings that come with it would only be noise.
    alike = not found or all(any(branch.upstream for branch in branches) for branches in (old, new))
    exposes = not all(branch.refuses for branch in new)
    for name in dict.fromkeys(each.name for branch in (*old, *new) for each in branch.features):
        if alike or (exposes and name in PROTECTIONS):
            one, other = _aspect(name, old), _aspect(name, new)
            if (one and one.value) != (other and other.value):
                found.append(_change(name, one, other))
    if found or exposes:
        had, has = ({one.text: None for each in side for one in each.policies} for side in (old, new))
        found += (Change(POLICY, each, None) for each in had if each not in has and exposes)
        found += (Change(POLICY, None, each) for each in has if each not in had)
    return tuple(found)


def _of_rule(
    model: Model, gateway: Ref, rule: Rule, candidate: Candidate, request: Request
) -> Iterator[Branch]:
    filters = tuple(map(_redacted_url, features.filters(rule)))
    own = (*filters, *features.header_changes(rule, None, redacts=True))
    match rule.action:
        case Redirect(status) as redirect:
            target = location(redirect, rule.match, request, candidate.known_hostname)
            drops_query = bool(redirect.drops_query or redirect.url) and "?" not in target
            text = f"{status} to {target}{', without the query' * drops_query}"
            answer = Feature(ANSWER, text, (status, target, drops_query))
            yield Branch(Fraction(1), answer, own, status=status, location=target)
        case Respond(status, body):
            text = Refusal.NOT_FOUND.text if rule.is_listener_miss else str(status)
            answer = Feature(ANSWER, f"{text}{' with a body' * bool(body)}", (status, body))
            yield Branch(Fraction(1), answer, own, refuses=status >= 400 and not body, status=status)
        case Forward(backends) as forward:
            for each in targets(model, gateway, backends):
                settings = _sending(rule, forward, each, request) if each.backend.upstream else ()
                yield _to(each, 503 if rule.match.grpc_only else 500, (*filters, *settings))


def _redacted_url(feature: Feature) -> Feature:
    names_a_url = isinstance(feature.value, JwtAuthn | ForwardAuth)
    return feature._replace(text=with_queries_redacted(feature.text)) if names_a_url else feature


def _sending(rule: Rule, forward: Forward, target: Target, request: Request) -> Iterator[Feature]:
    source = forward.handling.host_from_header
    host = forward.host or (source and f"the value of {source}") or target.backend.host
    if host and host != request.authority:
        yield Feature("host rewrite", f"to {host}", host)
    if (path := changed_path(request.path, forward.path, rule.match)) != request.path:
        yield Feature("path rewrite", f"to {path}", path)
    yield from features.header_changes(rule, target.backend, redacts=True)
    yield from features.forwarding(forward)


def _to(target: Target, broken: int | None, settings: tuple[Feature, ...]) -> Branch:
    if (upstream := target.backend.upstream) is None:
        answer = Feature(ANSWER, f"{broken or 'connection closed'} (no usable backend)", (broken, ""))
        return Branch(target.share, answer, settings, refuses=True, status=broken)
    address = f" at {upstream.address.address}" if upstream.address else ""
    text = f"{upstream.label}{address}{' (no ready endpoint)' * (not target.endpoints)}"
    value = upstream.service, upstream.port, upstream.address, bool(target.endpoints)
    settings += (features.connection(upstream),)
    return Branch(target.share, Feature(ANSWER, text, value), settings, upstream)


def _spread(parts: Iterable[tuple[Fraction, Feature]]) -> Feature:
    """Alternatives as one feature, whatever their order and however their weights are scaled."""
    shares: dict[Hashable, tuple[Fraction, Feature]] = {}
    for share, feature in parts:
        earlier, first = shares.get(feature.value, (Fraction(), feature))
        shares[feature.value] = earlier + share, first
    if len(shares) == 1:
        return first
    text = ", ".join(f"{float(share) * 100:.4g}% {feature.text}" for share, feature in shares.values())
    rounded = ((value, share.limit_denominator(1000)) for value, (share, _) in shares.items())
    close = {
        value: near if abs(near - shares[value][0]) * _PRECISION < 1 else shares[value][0]
        for value, near in rounded
    }
    return Feature(first.name, text, frozenset(close.items()))


def _aspect(name: str, branches: list[Branch]) -> Feature | None:
    if name not in PROTECTIONS:
        branches = [branch for branch in branches if branch.upstream] or branches
    each = [_joined(name, branch) for branch in branches]
    if len({feature.value for feature in each}) == 1:
        return each[0] if each[0].value != () else None
    by_answer = (
        Feature(name, f"{branch.answer.text}: {feature.text}", (branch.answer.value, feature.value))
        for branch, feature in zip(branches, each, strict=True)
    )
    return _spread(zip((branch.share for branch in branches), by_answer, strict=True))


def _joined(name: str, branch: Branch) -> Feature:
    found = [each for each in branch.features if each.name == name]
    if name in UNORDERED:
        found = sorted(set(found), key=lambda each: each.text)
    text = "; then ".join(each.text for each in found) or "none"
    return Feature(name, text, tuple(each.value for each in found))


def _change(aspect: str, old: Feature | None, new: Feature | None) -> Change:
    if old and new and (headers := _with_other_values(old, new)):
        return Change(aspect, old.text, f"{new.text}, with a different value for {', '.join(headers)}")
    if old and new and old.text == new.text:
        fields = ", ".join(dict.fromkeys(_differing_fields(old.value, new.value))) or "contents"
        return Change(aspect, old.text, f"{new.text}, with different {fields.replace('_', ' ')}")
    return Change(aspect, old.text if old else None, new.text if new else None)


def _with_other_values(old: Feature, new: Feature) -> list[str]:
    before, after = set(_withheld(old.value)), set(_withheld(new.value))
    on_both_sides = {each.header for each in before} & {each.header for each in after}
    return sorted(on_both_sides & {each.header for each in before ^ after})


def _withheld(value: object) -> Iterator[Withheld]:
    if isinstance(value, Withheld):
        yield value
    elif isinstance(value, tuple | frozenset):
        for each in value:
            yield from _withheld(each)


def _differing_fields(old: object, new: object, name: str | None = None) -> Iterator[str]:
    """By name alone, since a value may be a secret."""
    if old == new:
        return
    if isinstance(old, msgspec.Struct) and type(old) is type(new):
        for field in old.__struct_fields__:
            yield from _differing_fields(getattr(old, field), getattr(new, field), field)
    elif isinstance(old, tuple) and isinstance(new, tuple) and name is None:
        for one, other in zip(old, new, strict=False):
            yield from _differing_fields(one, other)
    elif name or isinstance(record := old or new, msgspec.Struct):
        yield name or type(record).__name__
