from isoline.model.policies.base import Policy, Role, SimulatedRequest


class GrpcWeb(Policy, frozen=True):
    """gRPC-Web requests become gRPC calls."""

    label = "gRPC-Web"
    role = Role.SETTING

    def describe(self) -> str:
        return "translated to gRPC"

    def local_reply(self, request: SimulatedRequest) -> None:
        return None
