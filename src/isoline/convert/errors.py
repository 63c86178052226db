"""The error that leaves a host unconverted."""

from isoline.model.record import Origin


class UnconvertibleError(Exception):
    """Gateway API cannot express a setting that the host must not be served without."""

    def __init__(self, origin: Origin, message: str) -> None:
        super().__init__(message)
        self.origin, self.message = origin, message
