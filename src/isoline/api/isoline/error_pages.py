"""RoutePolicy's error pages. The docstrings are the CRD's descriptions."""

from collections.abc import Iterator
from typing import Annotated

from isoline.api.isoline.forward_auth import SentHeaders
from isoline.api.schema.declarations import Length, Pattern, Range, Record, RefersTo, Violation, repeats
from isoline.api.schema.names import DNSName, PortNumber

_Path = Annotated[str, Length(1, 1024), Pattern('/[!"$-~]*', "a path, in ASCII with no space and no #")]
_ContentType = Annotated[
    str, Length(1, 256), Pattern("[-+.A-Za-z0-9]+/[-+.A-Za-z0-9]+(;[ -~]*[!-~])?", "a media type")
]


class ConfigMapPage(Record, frozen=True, kw_only=True):
    """A page in a ConfigMap of the same namespace."""

    name: Annotated[DNSName, RefersTo("ConfigMap", whole_record=True)]
    """The ConfigMap's name."""
    key: Annotated[str, Length(1, 253)]
    """The entry that holds the page: text of up to 256 KiB, which is sent as it is."""


class ServicePage(Record, frozen=True, kw_only=True):
    """A page that a Service of the same namespace serves over plain HTTP. It is fetched for each error."""

    name: Annotated[DNSName, RefersTo("Service", whole_record=True)]
    """The Service's name."""
    port: PortNumber
    """The Service's port."""
    path: _Path = "/"
    """The path to ask for."""
    request_headers: SentHeaders = ()
    """Headers for the Service. Values can hold ${status} and the variables of forwardAuthPolicy."""
    sets_status: bool = False
    """The client gets the status of the Service's answer. Otherwise an answer other than 200 is ignored."""


class ErrorPage(Record, frozen=True, kw_only=True):
    """The body for some statuses. Set exactly one of configMap and service."""

    statuses: Annotated[tuple[Annotated[int, Range(400, 599)], ...], Length(1, 200)]
    """The statuses of the responses that get the page."""
    config_map: ConfigMapPage | None = None
    service: ServicePage | None = None
    content_type: _ContentType | None = None
    """The page's Content-Type. The default is the Service's own, or else HTML in UTF-8."""

    def check(self) -> Iterator[Violation]:
        if (self.config_map is None) == (self.service is None):
            yield (), "must have exactly one of configMap and service"


class ErrorPagePolicy(Record, frozen=True, kw_only=True):
    """Replaces the bodies of error responses, the backend's and the proxy's own."""

    pages: Annotated[tuple[ErrorPage, ...], Length(1, 16)]
    """The pages. Each needs either configMap or service, and a status can have only one page."""

    def check(self) -> Iterator[Violation]:
        named = [(position, each) for position, page in enumerate(self.pages) for each in page.statuses]
        for repeat, _ in repeats(status for _, status in named):
            position, status = named[repeat]
            yield ("pages", position, "statuses"), f"{status} has a page already"
