from isoline.model.policies.base import Policy, Role, SimulatedRequest
from isoline.model.record import Record


class RestMethod(Record, frozen=True):
    path: str
    """The path of the gRPC call."""
    bindings: tuple[tuple[str, str], ...]
    """The REST requests that map to the call: each an HTTP method, or `*`, and a regex for the path."""


class Transcoding(Policy, frozen=True):
    """REST requests become gRPC calls, of these methods only."""

    label = "transcoding"
    role = Role.SETTING

    descriptor_set: bytes
    methods: tuple[RestMethod, ...]
    preserve_field_names: bool = False
    print_defaults: bool = False

    def __repr__(self) -> str:
        return f"Transcoding({self.describe()})"

    def describe(self) -> str:
        return f"to {', '.join(each.path for each in self.methods)}"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
