"""Answers an AdmissionReview, with warnings that reveal nothing about objects in other namespaces."""

import logging
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import msgspec

from isoline.api.decode import decode_json
from isoline.api.gateway.shared import ParentGatewayReference
from isoline.api.isoline.parameters import GatewayParameters
from isoline.api.kinds import BY_KIND
from isoline.api.kubernetes.ingress import Ingress, IngressClass
from isoline.api.references import attachments, references
from isoline.api.schema.resource import Resource
from isoline.compile.findings import is_under
from isoline.compile.settings import USUAL_CONFIG_MAP, CompileSettings
from isoline.controller.admission.malformed import malformed_values
from isoline.identity import FieldPath, Ref, format_field
from isoline.model.reports import Finding, PolicyReport, Report, RoutePolicyReport, RouteReport, Severity
from isoline.pipeline import Pipeline

log = logging.getLogger(__name__)

# An API server cuts every warning to 256 characters once they pass 4,096 in all.
_MAX_MESSAGES = 10
_LONGEST_MESSAGE = 400

FieldMessage = tuple[FieldPath, str]
# An object's identifier and any field after it, as `Ref` and `format_field` spell them. Every message is
# searched, so that a new one cannot disclose an object by failing to declare it.
_OBJECT = re.compile(rf"\b({'|'.join(BY_KIND)})/([-a-z0-9]+)/([-a-z0-9.]*[a-z0-9])(?: spec[\w.\[\]]*)?")


class Decision(NamedTuple):
    refusals: Sequence[FieldMessage] = ()
    warnings: Sequence[FieldMessage] = ()


class _Kind(msgspec.Struct):
    group: str
    kind: str


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    kind: _Kind
    operation: str
    sub_resource: str = ""
    object: msgspec.Raw = msgspec.Raw(b"null")
    old_object: msgspec.Raw = msgspec.Raw(b"null")


class _Review(msgspec.Struct):
    request: _Request


class _WithSpec(msgspec.Struct):
    spec: Any = None


class Reviewer:
    """A review changes nothing, so a dry run gets the same answer as any other request."""

    def __init__(
        self, pipeline: Pipeline, settings: CompileSettings, watches: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._pipeline, self._settings, self._watches = pipeline, settings, watches

    def answer(self, body: bytes) -> dict[str, Any]:
        """Raises `msgspec.DecodeError` if the body is not an AdmissionReview."""
        request = msgspec.json.decode(body, type=_Review).request
        try:
            resource = self._candidate(request)
            decision = self.decide(resource) if resource else Decision()
        except Exception:
            log.exception(
                "Could not review a %s, which is let in. This is a bug in isoline.", request.kind.kind
            )
            decision = Decision()
        warnings = _lines(decision.warnings)
        response = {"uid": request.uid, "allowed": not decision.refusals, "warnings": warnings}
        if decision.refusals:
            response["status"] = {"code": 422, "message": "; ".join(_lines(decision.refusals))}
        return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def decide(self, resource: Resource) -> Decision:
        report = self._pipeline.dry_run(resource)
        if report is None or not report.findings:
            return Decision()
        findings, malformed, is_outage = report.findings, [], False
        if not _is_ours(resource, report):
            # While its parent is missing, the object may be ours or another controller's, so only warn.
            parents = {
                each.ref for each in references(resource) if isinstance(each.holder, ParentGatewayReference)
            }
            if not any(each.missing in parents for each in findings):
                return Decision()
        elif any(each.severity is Severity.ERROR for each in findings):
            malformed = malformed_values(resource, self._settings, self._context(resource))
            if is_outage := not malformed and self._closes_listeners(resource, report):
                malformed = [each for each in findings if each.severity is Severity.ERROR]
        refused = {each.key for each in malformed}
        disclosure = Disclosure(resource, self._settings.contour.default_gateway)
        return Decision(
            [disclosure.of(each) if is_outage else (each.origin.field, each.message) for each in malformed],
            [disclosure.of(each) for each in findings if each.key not in refused],
        )

    def _context(self, resource: Resource) -> dict[Ref, Resource]:
        """The operator's objects that say what an Ingress means."""
        if not isinstance(resource, Ingress):
            return {}
        objects, config_map = self._pipeline.objects, self._settings.ingress_nginx.config_map
        context: dict[Ref, Resource] = dict(objects.of(IngressClass).items())
        if found := objects.find(config_map or USUAL_CONFIG_MAP):
            context[found.ref] = found
        return context

    def _closes_listeners(self, resource: Resource, report: Report) -> bool:
        """Whether an edit breaks a working policy of a Gateway or a ListenerSet. The stored one then stays.

        A new policy is let in: what it names may come next, and without it the routes would be open.
        """
        stored = self._pipeline.model.reports.get(resource.ref)
        if not (isinstance(stored, RoutePolicyReport) and isinstance(report, RoutePolicyReport)):
            return False
        return report.closes_listeners and not stored.closes_listeners

    def _candidate(self, request: _Request) -> Resource | None:
        kind = BY_KIND.get(request.kind.kind)
        if kind is None or kind.group != request.kind.group or request.sub_resource:
            return None
        is_write = request.operation in ("CREATE", "UPDATE")
        if not is_write:
            return None
        resource = decode_json(kind, request.object)
        if _spec(request.object) == _spec(request.old_object) and not _changes_annotations(resource, request):
            return None
        return resource if not kind.namespaced or self._watches(resource.metadata.namespace) else None


def _changes_annotations(resource: Resource, request: _Request) -> bool:
    """Much of an Ingress's meaning is there. Only those that we read are compared."""
    if not isinstance(resource, Ingress):
        return False
    return resource.metadata.annotations != decode_json(Ingress, request.old_object).metadata.annotations


def _spec(raw: msgspec.Raw) -> _WithSpec | None:
    found: _WithSpec | None = msgspec.json.decode(raw, type=_WithSpec | None)
    return found


def _is_ours(resource: Resource, report: Report) -> bool:
    if isinstance(report, RouteReport):
        return bool(report.parents)
    if isinstance(report, PolicyReport):
        return bool(report.ancestors)
    return type(report) is not Report or resource.group == GatewayParameters.group


def _lines(messages: Sequence[FieldMessage]) -> list[str]:
    texts = list(
        dict.fromkeys(f"{format_field(field)}: {text}".removeprefix(": ") for field, text in messages)
    )
    lines = [
        "".join(each if each.isprintable() else " " for each in text[:_LONGEST_MESSAGE])
        for text in texts[:_MAX_MESSAGES]
    ]
    return lines + [f"and {len(texts) - _MAX_MESSAGES} more"] * (len(texts) > _MAX_MESSAGES)


class Disclosure:
    """Hides parents and conflict winners. Backends and Secrets are hidden already: the compiler checks for a
    ReferenceGrant or a TLSCertificateDelegation before it looks one up."""

    def __init__(self, resource: Resource, default_gateway: Ref) -> None:
        self._ref, self._default_gateway = resource.ref, default_gateway
        self._named = {each.ref for each in references(resource)}
        self._foreign_parents = [
            each for each in attachments(resource) if each.ref.namespace != self._ref.namespace
        ]

    def of(self, finding: Finding) -> tuple[FieldPath, str]:
        for parent in self._foreign_parents:
            if is_under(finding.origin.field, parent.field):
                message = f"{parent.ref} does not exist, or does not admit this {self._ref.kind} there"
                return parent.field, message
        return finding.origin.field, _OBJECT.sub(self._redacted, finding.message)

    def _redacted(self, found: re.Match[str]) -> str:
        ref = Ref(*found.groups())
        if ref.namespace == self._ref.namespace or ref == self._default_gateway:
            return found[0]
        # The winner of a conflict comes with a field. A lucky guess at its name must not be confirmed.
        return found[0] if found[0] == str(ref) and ref in self._named else "an object in another namespace"
