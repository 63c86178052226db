"""Retries of calls to the API server, with each lasting failure logged once."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Hashable
from typing import TypeVar

from isoline.kube.errors import ApiError, ConflictError, ForbiddenError, KubeError, UnauthorizedError

log = logging.getLogger(__name__)

T = TypeVar("T")

_FIRST_PAUSE = 0.1
_GATHER_SECONDS = 2.0


class ApiProblems:
    """Current failures. A caller uses `report` and `clear`, and identifies itself with any key."""

    def __init__(self) -> None:
        self._causes: dict[Hashable, str] = {}
        self._callers_by_cause: dict[str, int] = {}
        self._forbidden: dict[str, ForbiddenError] = {}
        self._gathering: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._callers_by_cause)

    def report(self, caller: Hashable, error: KubeError) -> None:
        cause = _cause(error)
        if self._causes.get(caller) == cause:
            return
        self._leave(caller)
        self._causes[caller] = cause
        self._callers_by_cause[cause] = self._callers_by_cause.get(cause, 0) + 1
        if self._callers_by_cause[cause] > 1:
            return
        if isinstance(error, ForbiddenError):
            # A missing role fails every watch at once; wait for the rest and name them together.
            if self._gathering:
                self._gathering.cancel()
            self._gathering = asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._log_forbidden)
            self._forbidden[error.action] = error
        else:
            log.error("%s. Retrying until it works.", _explain(error).rstrip("."))

    def clear(self, caller: Hashable) -> None:
        if self._leave(caller) and not self._callers_by_cause:
            log.info("Calls to the API server work again.")

    def clear_all(self, owner: object) -> None:
        """Clear every key of the form `(owner, ...)`."""
        for caller in [each for each in self._causes if isinstance(each, tuple) and each[0] is owner]:
            self.clear(caller)

    async def retry(self, caller: Hashable, call: Callable[[], Awaitable[T]], longest_pause: float = 10) -> T:
        """Repeat the call until it succeeds. A conflict is not reported: another writer was just faster."""
        backoff = Backoff(longest=longest_pause)
        while True:
            try:
                result = await call()
            except KubeError as error:
                if not isinstance(error, ConflictError):
                    self.report(caller, error)
                await asyncio.sleep(backoff.pause(error))
            else:
                self.clear(caller)
                return result

    def _leave(self, caller: Hashable) -> bool:
        cause = self._causes.pop(caller, None)
        if cause is None:
            return False
        self._callers_by_cause[cause] -= 1
        if not self._callers_by_cause[cause]:
            del self._callers_by_cause[cause]
        return True

    def _log_forbidden(self) -> None:
        errors, self._forbidden = self._forbidden, {}
        log.error(
            "isoline is not allowed to %s. Grant that to its service account, as the chart's roles do; "
            "it carries on by itself once allowed. The API server said: %s",
            ", ".join(sorted(errors)),
            errors[min(errors)],
        )


def _cause(error: KubeError) -> str:
    """Groups the failures that have the same cause, whatever their wording."""
    if isinstance(error, ApiError):
        whole_server = error.code in (401, 429) or error.code >= 500
        return str(error.code) if whole_server else f"{error.code} {error.action}"
    return type(error).__name__


def _explain(error: KubeError) -> str:
    if isinstance(error, UnauthorizedError):
        return "The API server refuses isoline's credentials (401). Renew its token or client certificate"
    if isinstance(error, ApiError):
        return f"The API server refused to {error.action} ({error.code}): {error}"
    return str(error)[:1].upper() + str(error)[1:]


class Backoff:
    """Doubles up to `longest` seconds, with jitter so that replicas do not retry in step."""

    def __init__(self, longest: float = 10.0) -> None:
        self._longest = longest
        self._next = _FIRST_PAUSE

    def reset(self) -> None:
        self._next = _FIRST_PAUSE

    def pause(self, error: Exception | None = None) -> float:
        """Seconds to wait now, which is never less than the server asked for."""
        seconds = self._next * random.uniform(0.5, 1)
        self._next = min(self._next * 2, self._longest)
        asked = error.retry_after if isinstance(error, ApiError) else None
        return max(seconds, asked or 0)
