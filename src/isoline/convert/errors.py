"""How a conversion gives up on a host, or says what it leaves out."""

from isoline.model.record import Origin


class UnconvertibleError(Exception):
    """Gateway API cannot say this, and the host must not be served without it."""

    def __init__(self, origin: Origin, message: str) -> None:
        super().__init__(message)
        self.origin, self.message = origin, message
