"""External processing."""

from collections.abc import Iterator

from isoline.api.contour.extension import ExtensionService
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import INVALID, Context, PolicyCompiler
from isoline.identity import Ref
from isoline.model.policies.external_processing import ExternalProcessing, Sent
from isoline.model.record import Origin
from isoline.model.upstreams import Protocol

_DEFAULT_TIMEOUT_SECONDS = 0.2
_LONGEST_TIMEOUT_SECONDS = 3600
"""Envoy refuses more."""
_SENT = {
    "None": Sent.NOTHING,
    "Headers": Sent.HEADERS,
    "BufferedBody": Sent.BUFFERED_BODY,
    "StreamedBody": Sent.STREAMED_BODY,
}


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[ExternalProcessing]:
    if (policy := spec.external_processing_policy) is None:
        return
    here, target = origin.at("externalProcessingPolicy", "extensionRef"), policy.extension_ref
    ref = Ref(ExtensionService.kind, target.namespace or origin.ref.namespace, target.name)
    if refusal := context.references.refusal(here, ref):
        raise PolicyError.of(refusal, refusal.reason)
    if (extension := context.resolvers.extensions.get(ref)) is None:
        message = f"{ref} does not exist, or is invalid"
        raise PolicyError(here.at("name"), "ExtensionServiceNotFound", message, ref)
    if extension.upstream.protocol is not Protocol.HTTP2:
        raise PolicyError(here, INVALID, f"{ref} speaks HTTP/1.1, but a processor is called over gRPC")
    asked = _DEFAULT_TIMEOUT_SECONDS if extension.timeout is None else extension.timeout
    seconds = min(asked or _LONGEST_TIMEOUT_SECONDS, _LONGEST_TIMEOUT_SECONDS)
    yield ExternalProcessing(extension.upstream, _SENT[policy.request], _SENT[policy.response], seconds)


COMPILER = PolicyCompiler(_compile, convert=None)
