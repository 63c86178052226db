"""Why a request fails, and what to do about it."""

import difflib
import itertools
from collections.abc import Callable, Iterable, Iterator

from isoline.analyze.simulate.matching import matches
from isoline.analyze.simulate.requests import Request
from isoline.analyze.simulate.routing import Candidate, Lookup, Refusal, Router, is_placeholder
from isoline.identity import Ref, format_field
from isoline.model.gateways import ConflictKind, Host, PortKey, Stream
from isoline.model.matching.hostnames import ANY_HOST, covers
from isoline.model.record import Origin, Record
from isoline.model.reports import Finding, GatewayReport, RouteReport, Severity, warning
from isoline.model.rules import Rule
from isoline.model.tables import Model
from isoline.model.upstreams import Upstream

_SHOWN = 5
_NOT_OURS = "its class, or its parent's, is another controller's; --all-classes takes it too"

Hostnames = Callable[[Ref], Iterable[str]]
"""Gives the hostnames that an object asks for, since the model has only those that are served."""


class Cause(Record, frozen=True):
    text: str
    fix: str | None = None
    findings: tuple[Finding, ...] = ()
    """What the compiler says about the objects at fault."""


def errors_of(model: Model, ref: Ref) -> list[Finding]:
    report = model.reports.get(ref)
    return [each for each in report.findings if each.severity is Severity.ERROR] if report else []


def of_refusal(
    refusal: Refusal, router: Router, key: PortKey, lookup: Lookup, winner: Candidate, request: Request
) -> Cause:
    port = f"port {key.number}"
    match refusal:
        case Refusal.CLOSED_PORT:
            return _closed_port(router.model, key)
        case Refusal.PASSED_THROUGH:
            return Cause(f"no route applies to {port} of this Service")
        case Refusal.NEEDS_TLS:
            return Cause(f"{port} expects TLS", "Use https:// in the URL.")
        case Refusal.NO_TLS:
            return Cause(f"{port} does not speak TLS", "Use http:// in the URL, or add an HTTPS listener.")
        case Refusal.UNKNOWN_NAME:
            return _unknown_name(router.model, key, lookup, request.server_name)
        case Refusal.MISDIRECTED:
            return _misdirected(lookup, winner, request)
        case Refusal.NOT_FOUND:
            return _not_found(router, key, lookup, request)
        case Refusal.HIDDEN_DOT_SEGMENT:
            text = "a backend could read a dot segment into this path, and leave the paths of its rule"
            return Cause(text, "Send the path without escaped slashes around its dots.")
        case Refusal.OTHER_SPELLING:
            text = "a backend could read this request as a protected rule's, which it must not get around"
            return Cause(
                text, "Spell the path and the method as that rule does, in its case and without ;parameters."
            )
        case Refusal.NO_UPGRADES:
            fix = (
                "Set enableWebsockets on an HTTPProxy's route, or annotate an Ingress with websocket-routes."
            )
            return Cause(f"{winner.hostname} does not allow this request to upgrade", fix)


def of_answer(model: Model, rule: Rule, winner: Candidate, status: int) -> Cause:
    """For a rule that answers by itself."""
    if cause := _closing_policy(model, rule):
        return cause
    findings = _errors_near(model, rule.origin, anywhere=False)
    assert winner.host
    unrelated = (ConflictKind.MATCH, ConflictKind.OTHER_NAMESPACE)
    conflicts = [each for each in winner.host.conflicts if each.kind not in unrelated]
    if status >= 500 and not findings:
        # A host-wide protection that cannot be built makes valid rules fail closed too.
        owners = [each.winner.ref for each in conflicts if each.loser == rule.origin]
        owners += [each.origin.ref for each in winner.host.rules if each.origin.ref.kind == "HTTPProxy"]
        errors = (each for ref in dict.fromkeys([rule.origin.ref, *owners]) for each in errors_of(model, ref))
        findings = tuple(each for each in errors if not _is_in_a_rule(each.origin))[:_SHOWN]
    if status >= 500 and findings:
        text = "the rule cannot be built, and answers so that its requests reach no broader rule"
        return Cause(text, "Correct the error below.", findings)
    refuses_calls = status == 403 and rule.origin.ref.kind == "GRPCRoute" and not rule.match.grpc_only
    if refuses_calls and any(each.kind is ConflictKind.CALLS for each in conflicts):
        text = "the rule protects this call, and an HTTP rule would take it to the same Service unprotected"
        return Cause(text, "Send it as gRPC, or give the HTTP rule the same protections.")
    if status == 404 and rule.delegates and not rule.within:
        text = "the rule delegates these requests, and no child takes this one"
        return Cause(text, "Add a rule for it to a child, or give this rule a backend to fall back on.")
    if status == 404 and rule.origin.field == ("spec", "rules"):
        return Cause(f"no path of {winner.hostname} matches", "Add a path for it, or a defaultBackend.")
    fix = "Change the rule, if that is not meant." if status >= 400 else None
    return Cause(f"the rule answers {status} by itself", fix)


def of_backend(model: Model, owner: Rule | Stream, upstream: Upstream | None) -> Cause:
    """For a backend that is broken or has no ready endpoint."""
    if upstream:
        fix = "Check its selector and its pods' readiness. Files need its EndpointSlice, or --cluster."
        return Cause(f"{upstream.label} has no ready endpoint", fix)
    if cause := _closing_policy(model, owner):
        return cause
    if isinstance(owner, Stream) and not owner.shares and (cause := _closed_name(model, owner)):
        return cause
    if findings := _errors_near(model, owner.origin, anywhere=True):
        return Cause("a backend cannot be used", "Correct the error below.", findings)
    return Cause("the rule has no backend with a weight", "Give it one, with a weight above 0.")


def _closing_policy(model: Model, owner: Rule | Stream) -> Cause | None:
    if (policy := next((each.origin.ref for each in owner.applied if each.closes), None)) is None:
        return None
    if errors := errors_of(model, policy):
        text = f"{policy} has a protection that cannot be built, so what it covers is closed"
        return Cause(text, "Correct the error below.", tuple(errors[:_SHOWN]))
    text = f"{policy} has a protection that cannot be enforced on this route, so the route is closed"
    return Cause(text, "Add the route to the policy's exceptions, or attach the policy to other listeners.")


def _closed_name(model: Model, stream: Stream) -> Cause | None:
    """For a stream that only keeps a server name's connections from reaching a wildcard."""
    ref = stream.origin.ref
    if is_placeholder(stream.origin) and stream.listener != stream.origin:
        text = (
            f"this name belongs to {ref} {format_field(stream.origin.field)},"
            " whose allowedRoutes keeps out the wildcard that covers it on this port"
        )
        return Cause(text, "Add a listener for the name on this port, or admit the wildcard's namespace.")
    if is_placeholder(stream.origin):
        no_route = Cause("no route is attached to the listener for this name", "Attach a route to it.")
        return _faulty_listener(model, stream.origin) or no_route
    if ref.kind in ("Ingress", "HTTPProxy") and (errors := errors_of(model, ref)):
        text = f"{ref} cannot serve this name, and keeps its connections from any other"
        return Cause(text, "Correct the error below.", tuple(errors[:_SHOWN]))
    return None


def _faulty_listener(model: Model, listener: Origin) -> Cause | None:
    if not (errors := _errors_near(model, listener, anywhere=False)):
        return None
    text = "the listener for this name has an error, and keeps its requests from any other"
    return Cause(text, "Correct the error below.", errors)


def left_out(
    model: Model, hostname: str, hosts: Iterable[Host], hostnames_of: Hostnames, others: Iterable[Ref]
) -> tuple[Finding, ...]:
    """The findings that keep objects or rules that name this host from serving it."""
    serving: dict[Ref, list[Origin]] = {}
    for rule in (rule for host in hosts for rule in host.rules):
        serving.setdefault(rule.origin.ref, []).append(rule.origin)
    found = (
        finding
        for ref, report in sorted(each for each in model.reports.items() if each[1].findings)
        if any(covers(name, hostname) for name in hostnames_of(ref))
        for finding in report.findings
        if finding.severity is Severity.ERROR or (finding.missing and ref not in serving)
        if not any(_is_inside(finding, origin) for origin in serving.get(ref, ()))
    )
    foreign = (
        warning(Origin(ref), _NOT_OURS)
        for ref in sorted(ref for ref in others if _asks_for(hostname, hostnames_of(ref)))
    )
    return tuple(itertools.islice(itertools.chain(found, foreign), _SHOWN))


def refused_on(model: Model, service: Ref | None) -> tuple[Finding, ...]:
    """The errors of the routes that name this Service as a parent."""
    found = (
        finding
        for ref, report in sorted(each for each in model.reports.items() if each[1].findings)
        if isinstance(report, RouteReport)
        if any(
            Ref(p.kind, p.namespace or ref.namespace, p.name) == service
            for p in (each.parent for each in report.parents)
        )
        for finding in errors_of(model, ref)
    )
    return tuple(itertools.islice(found, _SHOWN))


def of_absence(hostname: str, findings: Iterable[Finding], hostnames_of: Hostnames) -> Cause | None:
    """For a host that nothing serves, if an object that asks for it is left out as a whole."""
    outside_rules = (each for each in findings if not _is_in_a_rule(each.origin))
    whole = tuple(each for each in outside_rules if _asks_for(hostname, hostnames_of(each.origin.ref)))
    if not whole:
        return None
    return Cause(f"{whole[0].origin.ref} asks for {hostname}, but is left out", "Correct this:", whole)


def _asks_for(hostname: str, names: Iterable[str]) -> bool:
    return any(name != ANY_HOST and covers(name, hostname) for name in names)


def _errors_near(model: Model, origin: Origin, anywhere: bool) -> tuple[Finding, ...]:
    """The errors inside a rule. Warnings may stand in, since another object can make a backend fail."""
    report = model.reports.get(origin.ref)
    inside = [each for each in report.findings if _is_inside(each, origin)] if report else []
    errors = [each for each in inside if each.severity is Severity.ERROR]
    return tuple(errors or (inside if anywhere else ()))[:_SHOWN]


def _is_inside(finding: Finding, rule: Origin) -> bool:
    field = rule.field[:-2] if rule.field[-2:-1] == ("matches",) else rule.field
    return finding.origin.ref == rule.ref and finding.origin.field[: len(field)] == field


def _is_in_a_rule(origin: Origin) -> bool:
    return len(origin.field) > 2 and origin.field[1] in ("rules", "routes")


def _closed_port(model: Model, key: PortKey) -> Cause:
    others = sorted({f"{each.number}/{each.transport}" for each, _ in model.ports.items()})
    known = f"; the open ports are {', '.join(others)}" if others else ", nor on any other"
    findings = _gateway_errors(model, key.gateway if key.gateway.name else None)
    text = f"no Gateway listens on port {key.number}/{key.transport}{known}"
    fix = "Put a listener's port in the URL, without any --port-offset, or add a listener."
    return Cause(text, fix, findings)


def _gateway_errors(model: Model, gateway: Ref | None) -> tuple[Finding, ...]:
    reports = model.reports.items()
    refs = [
        ref for ref, each in reports if isinstance(each, GatewayReport) and gateway in (None, each.gateway)
    ]
    return tuple(finding for ref in sorted(refs) for finding in errors_of(model, ref))[:_SHOWN]


def _unknown_name(model: Model, key: PortKey, lookup: Lookup, name: str) -> Cause:
    names = [chain.server_name for chain in lookup.port.chains] if lookup.port else []
    asked = f"the server name {name}" if name else "a client that names no server"
    fix = "Add a listener or a TLS host for it." if name else "Put the host's name in the URL."
    text = f"port {key.number} has no certificate or TLS route for {asked}{_hint(name, names)}"
    return Cause(text, fix, _gateway_errors(model, key.gateway))


def _misdirected(lookup: Lookup, winner: Candidate, request: Request) -> Cause:
    assert lookup.chain and winner.host
    made_for = request.server_name or "no server name"
    if winner.hostname == ANY_HOST and not winner.host.listener:
        text = f"the connection was made for {made_for}, and no TLS host is named {request.hostname}"
        return Cause(text, f"Give {request.hostname} a certificate, or correct the Host header.")
    text = (
        f"the connection was made for {made_for} and has the TLS settings of {lookup.chain.server_name},"
        f" but {request.hostname} is served only with those of {' or '.join(winner.host.chains)}"
    )
    return Cause(text, f"Connect with {request.hostname} as the server name, as browsers do after a 421.")


def _not_found(router: Router, key: PortKey, lookup: Lookup, request: Request) -> Cause:
    elsewhere = "".join(f"; port {number} has a rule for it" for number in _other_ports(router, key, request))
    if served := [hostname for hostname, host in lookup.hosts if _has_rules(host)]:
        text = f"no rule of {' or '.join(served)} matches {request.method} {request.target}{elsewhere}"
        return Cause(text, "Add a rule for it, or widen one that nearly matches.")
    names = [
        each.hostname for each, host in router.model.hosts.items() if each.port == key and _has_rules(host)
    ]
    where = f"{request.hostname} on port {key.number}{_hint(request.hostname, names)}{elsewhere}"
    if listener := next((host.listener for _, host in lookup.hosts if host.listener), None):
        return _faulty_listener(router.model, listener) or Cause(
            f"no route serves {where}", "Attach a route with this hostname, or correct the Host header."
        )
    fix = "Add a listener whose hostname covers it, or correct the Host header."
    return Cause(f"no listener or route serves {where}", fix, _gateway_errors(router.model, key.gateway))


def _has_rules(host: Host) -> bool:
    return not all(rule.is_listener_miss for rule in host.rules)


def _other_ports(router: Router, key: PortKey, request: Request) -> Iterator[int]:
    for other, port in sorted(router.model.ports.items()):
        if other != key and other.gateway == key.gateway:
            lookup = router.lookup(other, port.tls, request.hostname, request.hostname)
            stream = lookup.last.action
            has_route = isinstance(stream, Stream) and not is_placeholder(stream.origin)
            by_name = has_route and lookup.last.hostname != ANY_HOST
            written = (each for each in lookup.candidates() if each.rule and not each.rule.is_listener_miss)
            if by_name or any(matches(each.match, request) for each in written):
                yield other.number


def _hint(name: str, names: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, [each for each in names if each != name], 1, cutoff=0.85)
    return f" (did you mean {close[0]}?)" if close else ""
