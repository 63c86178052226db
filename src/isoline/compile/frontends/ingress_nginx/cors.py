"""enable-cors, and the annotations that go with it."""

import re
from collections.abc import Iterator

from isoline.compile.frontends.ingress_nginx.annotations import Annotations
from isoline.compile.frontends.ingress_nginx.locations import Source, Spec
from isoline.compile.frontends.ingress_nginx.specs import read_spec

_ORIGINS = "cors-allow-origin"
_ORIGIN = re.compile(r"[a-z]+://(\*\.)?[-A-Za-z0-9.]+(:[0-9]+)?|null")
_LIST = re.compile(r"[-\w*]+(?:[, ]+[-\w*]+)*", re.ASCII)
_LISTS = {
    "allowMethods": ("cors-allow-methods", "GET, PUT, POST, DELETE, PATCH, OPTIONS"),
    "allowHeaders": (
        "cors-allow-headers",
        "DNT,Keep-Alive,User-Agent,X-Requested-With,If-Modified-Since,Cache-Control,Content-Type,Range,"
        "Authorization",
    ),
    "exposeHeaders": ("cors-expose-headers", ""),
}


def cors(source: Source) -> Iterator[Spec]:
    annotations = source.annotations
    if not annotations.boolean("enable-cors"):
        annotations.accept(_ORIGINS, "cors-allow-credentials", "cors-max-age", *dict(_LISTS.values()))
        return
    policy = {
        "allowOrigin": (origins := _origins(annotations)),
        "allowCredentials": annotations.boolean("cors-allow-credentials", True),
        "maxAge": f"{min(max(annotations.integer('cors-max-age', 1_728_000), 0), 2**31)}s",
        "everyResponse": True,
    }
    for field, (name, default) in _LISTS.items():
        if text := _list(annotations, name, default):
            policy[field] = [text]
    if origins:
        origin = annotations.origin("enable-cors")
        yield Spec(origin, read_spec(origin, corsPolicy=policy), on_redirects=True)


def _origins(annotations: Annotations) -> list[str]:
    """ingress-nginx allows every origin if one is malformed. Here that one allows none."""
    if "*" in (listed := annotations.items(_ORIGINS, "*")):
        return ["*"]
    for each in listed:
        if not _ORIGIN.fullmatch(each):
            annotations.warn(_ORIGINS, f"has {each!r:.80}, which is no origin and so allows none")
    return [
        f"(?i){re.escape(each)}".replace(r"\*", "[-a-z0-9]+") if "*" in each or each == "null" else each
        for each in listed
        if _ORIGIN.fullmatch(each)
    ]


def _list(annotations: Annotations, name: str, default: str) -> str:
    text = annotations.text(name, default).strip(", ")
    if _LIST.fullmatch(text) and ("*" not in text or name == "cors-expose-headers"):
        return text
    annotations.ignore(name, "it must be a list of names with commas")
    return default
