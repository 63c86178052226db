"""Explanations and differences as the JSON that `explain` and `diff` print."""

from collections.abc import Callable
from typing import Any

from isoline.analyze.diff.differences import Difference, Side
from isoline.analyze.diff.redaction import redacted
from isoline.analyze.explain.causes import Cause
from isoline.analyze.explain.explain import Explanation, Outcome
from isoline.analyze.simulate.features import PROTECTIONS, Feature
from isoline.analyze.simulate.matching import describe_match
from isoline.analyze.simulate.requests import Request
from isoline.identity import FieldPath, Ref, format_field
from isoline.model.gateways import Chain, Stream
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.rules import AppliedPolicy, Rule
from isoline.model.sidecars import MESH, ancestor_of

Document = dict[str, Any]


class Sources:
    """Adds file and line to origins and findings. `locate` returns line 0 if there is no file."""

    def __init__(
        self,
        locate: Callable[[Ref, FieldPath], tuple[str, int]],
        message: Callable[[Finding], str] = lambda finding: finding.message,
    ) -> None:
        self._locate, self._message = locate, message

    def origin(self, origin: Origin) -> Document:
        file, line = self._locate(origin.ref, origin.field)
        field = format_field(origin.field) or None
        return {"object": str(origin.ref), "field": field, "file": file or None, "line": line or None}

    def finding(self, finding: Finding) -> Document:
        return self.origin(finding.origin) | {"severity": finding.severity, "message": self._message(finding)}


def explanation_document(explanation: Explanation, sources: Sources) -> Document:
    outcomes, arrived = explanation.outcomes, explanation.arrived
    shown = {finding for each in outcomes if each.cause for finding in each.cause.findings}
    return {
        "status": explanation.status,
        "grpcStatus": explanation.grpc_status,
        "location": explanation.likeliest.location if explanation.status else None,
        "forwards": explanation.forwards,
        "backends": [_backend(each) for each in outcomes if each.upstream],
        "request": _request(explanation.request),
        "matchedPath": arrived.target if arrived else None,
        "gateway": str(explanation.gateway) if explanation.gateway else None,
        "listener": sources.origin(explanation.listener) if explanation.listener else None,
        "tls": _tls(explanation.chain) if explanation.chain and explanation.request.is_tls else None,
        "host": explanation.hostname,
        "rule": _rule(explanation.rule, sources) if explanation.rule else None,
        "outcomes": [_outcome(each, sources) for each in outcomes],
        "nearMisses": [
            {
                **sources.origin(each.origin),
                "host": each.hostname,
                "match": describe_match(each.match),
                "matched": each.matched,
                "reason": each.reason,
            }
            for each in explanation.near_misses
        ],
        "leftOut": [sources.finding(each) for each in explanation.left_out if each not in shown],
    }


def difference_document(difference: Difference, old: Sources, new: Sources) -> Document:
    difference = redacted(difference)
    example, (first, hostname), caller = difference.example, difference.places[0], ""
    if first.gateway.kind == MESH:
        caller = f" --from {first.gateway.namespace or ancestor_of(first, hostname).namespace}"
    return {
        "hosts": [
            {"gateway": str(port.gateway), "port": port.number, "protocol": port.transport, "host": hostname}
            for port, hostname in difference.places
        ],
        "old": _side(difference.old, old),
        "new": _side(difference.new, new),
        "changes": [
            {"aspect": each.aspect, "protection": each.is_protection, "old": each.old, "new": each.new}
            for each in difference.changes
        ],
        "taken": difference.taken,
        "example": {**_request(example), "arguments": example.arguments() + caller} if example else None,
    }


def _side(side: Side, sources: Sources) -> Document | None:
    return {**sources.origin(side.origin), "match": describe_match(side.match)} if side.origin else None


def _request(request: Request) -> Document:
    return {"url": request.url, **(_http_fields(request) if request.is_http else {})}


def _http_fields(request: Request) -> Document:
    headers = {"host": request.authority}
    headers |= {name: ",".join(request.values(name)) for name, _ in request.headers}
    return {"method": request.method, "path": request.target, "headers": headers}


def _tls(chain: Chain) -> Document:
    terminated = bool(chain.termination)
    certificates = [*map(str, chain.termination.certificates)] if chain.termination else []
    return {"serverName": chain.server_name, "terminated": terminated, "certificates": certificates}


def _rule(rule: Rule | Stream, sources: Sources) -> Document:
    origin = sources.origin(rule.origin)
    if isinstance(rule, Stream):
        return origin | {"name": None, "match": "any connection", "delegatedBy": None}
    parent = sources.origin(rule.within.origin) if rule.within else None
    return origin | {"name": rule.name, "match": describe_match(rule.match), "delegatedBy": parent}


def _backend(outcome: Outcome) -> Document:
    assert outcome.upstream
    service = outcome.upstream.service
    return {
        "namespace": service.namespace,
        "name": service.name,
        "port": outcome.upstream.port,
        "weight": outcome.weight,
        "kind": service.kind,
        "readyEndpoints": [
            f"[{each.address}]:{each.port}" if ":" in each.address else f"{each.address}:{each.port}"
            for each in outcome.endpoints
        ],
        "pooled": outcome.pooled,
    }


def _outcome(outcome: Outcome, sources: Sources) -> Document:
    policies = {
        each.origin if each.is_implied else number: each for number, each in enumerate(outcome.policies)
    }
    return {
        "share": float(outcome.share),
        "policies": [_policy(each, sources) for each in policies.values()],
        "steps": [*map(_step, outcome.steps)],
        "status": outcome.status,
        "location": outcome.location,
        "passedThrough": outcome.passed_through,
        "backend": _backend(outcome) if outcome.upstream else None,
        "backendRequest": _http_fields(outcome.sent) if outcome.sent else None,
        "cause": _cause(outcome.cause, sources) if outcome.cause else None,
    }


def _policy(applied: AppliedPolicy, sources: Sources) -> Document:
    place = {"layer": applied.layer.value, "target": applied.target or None}
    return sources.origin(applied.origin) | place | {"excepted": applied.excepted}


def _step(step: Feature) -> Document:
    source = step.source
    return {
        "name": step.name,
        "protection": step.name in PROTECTIONS,
        "detail": step.text,
        "policy": str(source.origin.ref) if source else None,
        "field": format_field(source.origin.field) if source and source.is_implied else None,
        "layer": source.layer.value if source else None,
    }


def _cause(cause: Cause, sources: Sources) -> Document:
    return {"message": cause.text, "fix": cause.fix, "findings": [*map(sources.finding, cause.findings)]}
