"""Changes to a backend's responses: `custom-headers`, and corrections of URLs and cookies."""

from collections.abc import Iterator

from isoline.api.contour.policies import HeaderValue
from isoline.api.isoline.headers import Replacement, ResponseHeadersPolicy, ResponseRewritePolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.kubernetes.core import ConfigMap
from isoline.compile.findings import PolicyError
from isoline.compile.frontends.ingress_nginx.annotations import Annotations
from isoline.compile.frontends.ingress_nginx.config_map import entries_of
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec
from isoline.compile.frontends.ingress_nginx.snippets.syntax import SnippetError, parse
from isoline.compile.policies.base import INVALID
from isoline.compile.policies.headers import has_variables
from isoline.identity import Ref

_REWRITES = ("proxy-redirect-from", "proxy-cookie-domain", "proxy-cookie-path")


def custom_headers(source: Source) -> Iterator[Spec]:
    annotations, settings = source.annotations, source.settings
    if not (name := annotations.text("custom-headers")):
        return
    origin, ref = annotations.origin("custom-headers"), Ref(ConfigMap.kind, *name.partition("/")[::2])
    # Only the list of allowed headers keeps an Ingress from publishing any ConfigMap of the cluster.
    if ref.namespace != origin.ref.namespace and not settings.has_config_map:
        raise PolicyError(
            origin, "RefNotPermitted", "must name a ConfigMap of this namespace, as NAMESPACE/NAME"
        )
    if (config_map := source.inputs.objects.of(ConfigMap).get(ref)) is None:
        raise PolicyError(origin, "ConfigMapNotFound", f"names {ref}, which does not exist", ref)
    headers = entries_of(config_map)
    if settings.has_config_map and not headers.keys() <= set(
        settings.items("global-allowed-response-headers")
    ):
        message = f"has a header that is not among global-allowed-response-headers in {settings.origin.ref}"
        raise PolicyError(origin, "Forbidden", message)
    if any(map(has_variables, headers.values())):
        raise PolicyError(origin, INVALID, "has text that Envoy would read as a variable")
    values = tuple(HeaderValue(name=header, value=value.strip()) for header, value in headers.items())
    spec = RoutePolicySpec(response_headers_policy=ResponseHeadersPolicy(set=values))
    yield Spec(origin, spec, on_redirects=True)


def rewrites(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    annotations.accept("limit-rate-after", "relative-redirects")
    buffering = annotations.text("proxy-buffering", source.settings.text("proxy-buffering"))
    if annotations.integer("limit-rate") > 0 and buffering == "on":  # Otherwise nginx applies no limit.
        annotations.warn("limit-rate", "is not supported, so responses go at full speed")
    written, wanted = (
        annotations.text("proxy-redirect-from", "off"),
        annotations.text("proxy-redirect-to", "off"),
    )
    redirect = "off" if written in ("off", "default") or wanted == "off" else f"{written} {wanted}"
    texts = redirect, *(annotations.text(name, "off") for name in _REWRITES[1:])
    found = {name: _replacement(annotations, name, text) for name, text in zip(_REWRITES, texts, strict=True)}
    if first := next(filter(found.get, found), None):
        location, domain, path = found.values()
        policy = ResponseRewritePolicy(location=location, cookie_domain=domain, cookie_path=path)
        yield Spec(annotations.origin(first), RoutePolicySpec(response_rewrite_policy=policy))


def _replacement(annotations: Annotations, name: str, text: str) -> Replacement | None:
    if text == "off":
        return None
    try:
        ((match, (replacement,), _),) = parse(text)
    except (SnippetError, ValueError):
        annotations.ignore(name, "it must be a text and its replacement")
        return None
    if "$" in text or match.startswith("~") or not (text.isascii() and (match + replacement).isprintable()):
        annotations.warn(name, "has no effect here, since it has a variable or a regular expression")
        return None
    return Replacement(match=match, replacement=replacement)
