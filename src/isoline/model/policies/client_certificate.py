from isoline.model.policies.base import LocalReply, Policy, Role, SimulatedRequest


class ClientCertificate(Policy, frozen=True):
    """What a rule asks of the certificate that the connection came with."""

    label = "certificate check"
    role = Role.ACCESS_CONTROL

    optional: bool
    subject_pattern: str | None
    redirect: str | None
    headers: tuple[tuple[str, str], ...]
    """Vouched headers, each with what it tells: `verification`, `subject`, `issuer` or `certificate`."""

    def describe(self) -> str:
        text = "takes any client" if self.optional else "needs a verified client certificate"
        text += f" whose subject matches {self.subject_pattern}" if self.subject_pattern else ""
        text += f", or redirects to {self.redirect}" if self.redirect else ""
        return text + (f", and sets {', '.join(name for name, _ in self.headers)}" if self.headers else "")

    def local_reply(self, request: SimulatedRequest) -> LocalReply | None:
        if self.optional or request.values("x-forwarded-proto") == ["https"]:
            return None  # The client is taken to have a good certificate.
        return LocalReply(302 if self.redirect else 400, "plain HTTP has no client certificate", "Use https.")
