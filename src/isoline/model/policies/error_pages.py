import zlib
from collections.abc import Iterable
from typing import Self

from msgspec.structs import replace

from isoline.identity import Ref
from isoline.model.policies.base import Policy, Role, SimulatedRequest
from isoline.model.record import Record
from isoline.model.upstreams import Upstream

MAX_PAGE_BYTES = 256 * 1024
FETCH_SECONDS = 2


class StoredPage(Record, frozen=True):
    config_map: Ref
    key: str
    text: bytes

    def __repr__(self) -> str:
        return f"{self.key} of {self.config_map} (checksum {zlib.crc32(self.text):08x})"


class ServedPage(Record, frozen=True):
    upstream: Upstream
    path: str
    headers: tuple[tuple[str, str], ...] = ()
    """Their values may hold the variables of model/request_variables.py."""
    sets_status: bool = False

    def __str__(self) -> str:
        return f"{self.path} of {self.upstream.label}{', with its status' * self.sets_status}"


class ErrorPage(Record, frozen=True):
    statuses: tuple[int, ...]
    source: StoredPage | ServedPage
    content_type: str | None


class ErrorPages(Policy, frozen=True):
    """The bodies of error responses. A status has at most one page."""

    label = "error pages"
    role = Role.SETTING

    pages: tuple[ErrorPage, ...]

    @classmethod
    def merge(cls, outer: tuple[Self, ...], inner: tuple[Self, ...]) -> tuple[Self, ...]:
        """The inner layer wins status by status."""
        taken: set[int] = set()
        pages = []
        for page in (page for each in reversed(outer + inner) for page in each.pages):
            if left := tuple(each for each in page.statuses if each not in taken):
                pages.append(replace(page, statuses=left))
                taken.update(left)
        return (cls(tuple(sorted(pages, key=lambda page: page.statuses))),)

    def describe(self) -> str:
        return "; ".join(
            f"for {', '.join(map(str, page.statuses))}, {page.source}"
            + (f" as {page.content_type}" if page.content_type else "")
            for page in self.pages
        )

    def local_reply(self, request: SimulatedRequest) -> None:
        return None

    def upstreams(self) -> Iterable[Upstream]:
        return [page.source.upstream for page in self.pages if isinstance(page.source, ServedPage)]

    def longest_wait(self) -> float:
        return FETCH_SECONDS
