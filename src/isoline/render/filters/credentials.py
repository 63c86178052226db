"""API keys and passwords. One ext_authz call makes a rule's checks: see render/state/credentials.py."""

import dataclasses

from isoline.model.policies.credentials import CHECK_SECONDS, Credentials, name_headers, vouched_names
from isoline.model.rules import Rule, closed_answer
from isoline.model.vouched_headers import hyphenated
from isoline.render.filters.composite import choice, has_header, slot
from isoline.render.filters.counted_credentials import COPYING
from isoline.render.listeners.internal_listeners import CREDENTIALS, exact_names, internal_call
from isoline.render.protos import Fields
from isoline.render.state.credentials import ADDRESS_HEADER, CLIENT_ADDRESS, CLIENTS_HEADER, table_name


def _check(rule: Rule) -> Fields | None:
    if not (checks := rule.policies.of(Credentials)):
        return None
    spellings = sorted({hyphenated(name).replace("-", "[^a-z0-9]") for name in vouched_names(checks)})
    sent = exact_names(*(each.header for each in checks))
    sent["patterns"] += ({"safe_regex": {"regex": each}} for each in spellings)
    service = {
        "authorization_request": {"headers_to_add": [{"key": ADDRESS_HEADER, "value": CLIENT_ADDRESS}]},
        "authorization_response": {
            "allowed_upstream_headers": exact_names(CLIENTS_HEADER, *name_headers(checks)),
            "allowed_client_headers": exact_names("www-authenticate", "retry-after"),
        },
    }
    on_error = closed_answer(rule.match.grpc_only).status
    path, fields = f"/{table_name(checks)}", {"stat_prefix": "credentials", "allowed_headers": sent}
    return internal_call(CREDENTIALS, path, CHECK_SECONDS, on_error, service, fields)


def _unless_passed(rule: Rule) -> list[tuple[Fields, Fields]]:
    """The first round may have removed the credentials."""
    if (check := _check(rule)) is None:
        return []
    passed = has_header(CLIENTS_HEADER, {"prefix": table_name(rule.policies.of(Credentials))})
    return [({"not_matcher": passed}, check)]


_AGAIN = choice("credentials.again", _unless_passed)
FILTERS = (COPYING, dataclasses.replace(slot("credentials", _check), after_rerouting=_AGAIN))
