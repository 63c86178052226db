"""The error pages of ConfigMaps. Each is held once, however many routes use it, and changes in place."""

import hashlib

from envoy.config.route.v3.route_components_pb2 import VirtualHost

from isoline.model.policies.error_pages import MAX_PAGE_BYTES, StoredPage
from isoline.render.listeners.internal_listeners import PAGE_PREFIX, PAGES, internal_listener, state_part
from isoline.render.output import Part
from isoline.render.protos import limit, scoped_routes

LISTENER = internal_listener(PAGES, scoped_routes=scoped_routes(":path", "/", 1))


def table_name(page: StoredPage) -> str:
    return PAGE_PREFIX + hashlib.sha256(f"{page.config_map} {page.key}".encode()).hexdigest()[:32]


def page_part(page: StoredPage) -> Part:
    answer = {"status": 200, "body": {"inline_bytes": page.text}}
    return state_part(
        table_name(page),
        VirtualHost(name="page", domains=["*"]),
        [{"match": {"prefix": "/"}, "direct_response": answer}],
        max_direct_response_body_size_bytes=limit(MAX_PAGE_BYTES),
    )
