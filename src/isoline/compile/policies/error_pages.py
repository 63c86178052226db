"""Error pages. One that cannot be had is only a warning, since an error would close rules."""

from collections.abc import Iterator

from isoline.api.isoline.error_pages import ConfigMapPage, ServicePage
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import ConfigMap, Service
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.compile.policies.sent_headers import sent_headers
from isoline.identity import Ref
from isoline.model.policies.error_pages import MAX_PAGE_BYTES, ErrorPage, ErrorPages, ServedPage, StoredPage
from isoline.model.record import Origin
from isoline.model.reports import Finding
from isoline.model.request_variables import STATUS
from isoline.model.upstreams import Protocol

_REASON = "PageNotFound"


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[ErrorPages]:
    pages = []
    for position, page in enumerate(spec.error_page_policy.pages if spec.error_page_policy else ()):
        here = origin.at("errorPagePolicy", "pages", position)
        source: StoredPage | ServedPage
        try:
            if page.service:
                source = _served(here.at("service"), page.service, context)
            else:
                assert page.config_map
                source = _stored(here.at("configMap"), page.config_map, context)
        except PolicyError as error:
            context.findings.warn(error.finding.origin, _REASON, f"{error}, so the page is left out")
        else:
            pages.append(ErrorPage(tuple(sorted(page.statuses)), source, page.content_type))
    if pages:
        yield ErrorPages(tuple(sorted(pages, key=lambda page: page.statuses)))


def _stored(origin: Origin, page: ConfigMapPage, context: Context) -> StoredPage:
    ref = Ref(ConfigMap.kind, origin.ref.namespace, page.name)
    if (config_map := context.objects.of(ConfigMap).get(ref)) is None:
        raise PolicyError(origin.at("name"), _REASON, f"{ref} does not exist")
    if not (text := config_map.entries().get(page.key)):
        raise PolicyError(origin.at("key"), _REASON, f"{ref} has nothing under {page.key}")
    if len(text) > MAX_PAGE_BYTES:
        message = f"{page.key} in {ref} has more than {MAX_PAGE_BYTES} bytes"
        raise PolicyError(origin.at("key"), _REASON, message)
    if b"\0" in text:
        raise PolicyError(origin.at("key"), _REASON, f"{page.key} in {ref} is not text")
    return StoredPage(ref, page.key, text)


def _served(origin: Origin, page: ServicePage, context: Context) -> ServedPage:
    ref = Ref(Service.kind, origin.ref.namespace, page.name)
    target = context.resolvers.services.resolve(origin, ref, page.port, Protocol.HTTP1)
    if isinstance(target, Finding):
        raise PolicyError.of(target, _REASON)
    headers = sent_headers(origin.at("requestHeaders"), page.request_headers, STATUS)
    return ServedPage(target.upstream, page.path, tuple(sorted(headers.items())), page.sets_status)


COMPILER = PolicyCompiler(_compile, convert=None)
