"""The token buckets of local rate limits.

Envoy makes a new bucket wherever a limit is written, and again each time it reads that route table. So each
bucket is written once, in a table of its own that never changes, behind an internal listener. A route asks
that listener for the path `/BUCKET/BUCKET/...`, and each table hands the rest of the path to the next.
The answer is 200, with a header that names the bucket if one was empty.
"""

import functools
import hashlib

from envoy.config.route.v3.route_components_pb2 import VirtualHost
from envoy.extensions.filters.http.local_ratelimit.v3 import local_rate_limit_pb2

from isoline.model.policies.local_rate_limit import LocalRateLimit
from isoline.model.rules import WHOLE
from isoline.render.listeners.internal_listeners import LIMITS, instead_of, internal_listener, state_part
from isoline.render.output import Part
from isoline.render.protos import Fields, duration, extension, millionths, pack, scoped_routes
from isoline.render.routes.headers import headers_to_add
from isoline.render.state import client_buckets
from isoline.render.state.client_buckets import EMPTY_HEADER

ENFORCED: Fields = {"filter_enabled": millionths(WHOLE), "filter_enforced": millionths(WHOLE)}

_FILTER = "bucket"
_STAT_PREFIX = "local"


LISTENER = internal_listener(
    LIMITS,
    client_buckets.FILTER,
    extension(_FILTER, local_rate_limit_pb2.LocalRateLimit(stat_prefix=_STAT_PREFIX)),
    scoped_routes=scoped_routes(":path", "/", 1),
    local_reply_config={"mappers": [instead_of(429, 200), instead_of(404, 500)]},
)


@functools.lru_cache(maxsize=1024)
def bucket_name(limit: LocalRateLimit) -> str:
    """Changing the limit's numbers makes a new bucket."""
    identity = f"{limit.owner} {limit.requests} {limit.period} {limit.burst}" + (
        f" {limit.per!r}" if limit.per else ""
    )
    return f"bucket-{hashlib.sha256(identity.encode()).hexdigest()[:32]}"


def bucket_part(limit: LocalRateLimit) -> Part:
    name = bucket_name(limit)
    tokens = {
        "max_tokens": limit.requests + limit.burst,
        "tokens_per_fill": {"value": limit.requests},
        "fill_interval": duration(limit.period),
    }
    bucket = local_rate_limit_pb2.LocalRateLimit(
        stat_prefix=_STAT_PREFIX,
        token_bucket=tokens,
        response_headers_to_add=headers_to_add([(EMPTY_HEADER, name)]),
        **ENFORCED,
        **(client_buckets.limiter_settings(tokens, limit.per) if limit.per else {}),
    )
    filters = {_FILTER: pack(bucket)} | (client_buckets.script_settings(name, limit.per) if limit.per else {})
    host = VirtualHost(name="bucket", domains=["*"], typed_per_filter_config=filters)
    last = {"match": {"path": f"/{name}"}, "direct_response": {"status": 200}}
    onward = {"match": {"prefix": f"/{name}/"}, "route": {"cluster": LIMITS, "prefix_rewrite": "/"}}
    return state_part(name, host, [last, onward])
