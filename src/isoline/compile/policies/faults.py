"""How a policy says what is wrong with it. Reasons are `Type/Reason`, as HTTPProxy's status has them."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from isoline.compile.findings import Flaw
from isoline.identity import Ref
from isoline.model.record import Origin

IGNORED_FIELD = "SpecError/IgnoredField"


class PolicyError(Exception):
    """Something cannot be built. Whoever catches it decides how much that spoils."""

    def __init__(self, origin: Origin, reason: str, message: str, missing: Ref | None = None) -> None:
        super().__init__(message)
        self.flaw = Flaw(origin, reason, message, missing)

    @classmethod
    def of(cls, flaw: Flaw, reason: str) -> Self:
        return cls(flaw.origin, reason, flaw.message, flaw.missing)


@dataclass(slots=True)
class Remarks:
    errors: list[Flaw] = field(default_factory=list)
    warnings: list[Flaw] = field(default_factory=list)

    def fail(self, origin: Origin, reason: str, message: str, missing: Ref | None = None) -> None:
        self.errors.append(Flaw(origin, reason, message, missing))

    def warn(self, origin: Origin, reason: str, message: str) -> None:
        self.warnings.append(Flaw(origin, reason, message))

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        """Ends the block at a PolicyError, and notes it."""
        try:
            yield
        except PolicyError as error:
            self.errors.append(error.flaw)
