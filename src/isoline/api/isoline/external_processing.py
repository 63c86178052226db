"""RoutePolicy's external processing. The docstrings are the CRD's descriptions."""

from typing import Annotated

from isoline.api.schema.declarations import OneOf, Record, RefersTo
from isoline.api.schema.names import DNSLabel, DNSName


class ProcessorReference(Record, frozen=True, kw_only=True):
    """An ExtensionService that speaks Envoy's ext_proc protocol. Its response timeout is for each message."""

    name: Annotated[DNSName, RefersTo("ExtensionService", whole_record=True)]
    """The ExtensionService's name."""
    namespace: DNSLabel | None = None
    """Its namespace, by default the policy's. Another namespace needs a ReferenceGrant."""


class ExternalProcessingPolicy(Record, frozen=True, kw_only=True):
    """Sends each request to a server that may refuse or change it. If it fails, so does the request."""

    extension_ref: ProcessorReference
    request: Annotated[str, OneOf("Headers", "BufferedBody", "StreamedBody")] = "Headers"
    """What the server gets of a request."""
    response: Annotated[str, OneOf("None", "Headers", "BufferedBody", "StreamedBody")] = "None"
    """What the server gets of a response."""
