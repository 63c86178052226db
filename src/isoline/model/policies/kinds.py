"""The kinds of policy.

Each name is that of three modules: one here with the kind's `Policy` record, one in `compile/policies` with
its `COMPILER`, and one in `render/filters` with its `FILTERS`.
"""

KINDS = (  # In the order in which a request meets them.
    "telemetry_switches",
    "invalid_headers",
    "compression",
    "error_pages",
    "grpc_web",
    "address_filter",
    "client_certificate",
    "cors",
    "local_rate_limit",
    "cookie_rewrite",
    "credentials",
    "login",
    "jwt_authn",
    "authorization",
    "forward_auth",
    "access_rules",
    "csrf",
    "global_rate_limit",
    "body_limit",
    "external_processing",
    "fault_injection",
    "transcoding",
    "response_rewrite",
)
