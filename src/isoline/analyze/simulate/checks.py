"""What a rule's checks of credentials make of a request. Signatures and passwords are taken as right."""

import base64
import json
import re
from urllib.parse import unquote

from msgspec.structs import replace

from isoline.analyze.simulate.matching import QUERY, values_of
from isoline.analyze.simulate.requests import Request
from isoline.model.policies.access_rules import AccessRules
from isoline.model.policies.base import Policy
from isoline.model.policies.credentials import Credentials, name_headers, vouched_names, withheld_headers
from isoline.model.policies.invalid_headers import INVALID_NAME, InvalidHeaders
from isoline.model.policies.jwt_authn import TOKEN_PARAMETER, JwtAuthn, claim_headers
from isoline.model.policies.login import token_checks
from isoline.model.rules import Rule
from isoline.model.token_claims import UNKNOWN_CLAIMS, Claims, texts_of
from isoline.model.trusted_tokens import outermost_first, trusted_checks
from isoline.model.vouched_headers import hyphenated

_FITS_A_HEADER = re.compile(r"(?! )[^\x00-\x1f\x7f]+(?<! )")


def past_checks(request: Request, rule: Rule, before: Policy | None = None) -> Request:
    """The request once the rule's checks have taken their credentials: all, or those `before` a policy."""
    steps = (
        (InvalidHeaders, _with_valid_headers),
        (Credentials, _past_credentials),
        (JwtAuthn, _past_jwt_authns),
    )
    for kind, past in steps:
        if before is None or before.position > kind.position:
            request = past(request, rule)
    return request


def _with_valid_headers(request: Request, rule: Rule) -> Request:
    if not rule.policies.of(InvalidHeaders):
        return request
    kept = (each for each in request.headers if not re.fullmatch(INVALID_NAME, each[0]))
    return replace(request, headers=tuple(kept))


def _past_credentials(request: Request, rule: Rule) -> Request:
    if not (checks := rule.policies.of(Credentials)):
        return request
    names = {
        header: each.name_in(request.values(each.header)) or ""
        for header, each in name_headers(checks).items()
    }
    removed, vouched = withheld_headers(checks) | names.keys(), vouched_names(checks)
    spellings = set(map(hyphenated, vouched))
    kept = (
        (name, value)
        for name, value in request.headers
        if name not in removed and (name in vouched or hyphenated(name) not in spellings)
    )
    return replace(request, headers=(*kept, *names.items()))


def _without_token(request: Request, rule: Rule) -> Request:
    if all(check.forward for check in rule.policies.of(JwtAuthn)):
        return request
    headers = tuple(
        each for each in request.headers if each[0] != "authorization" or "Bearer " not in each[1]
    )
    if not values_of(QUERY + TOKEN_PARAMETER, request):
        return replace(request, headers=headers)
    # Envoy writes the other parameters anew: decoded, and sorted by name.
    parts = (parameter.partition("=") for parameter in request.query[1:].split("&"))
    pairs = sorted(((unquote(name), unquote(value)) for name, _, value in parts), key=lambda each: each[0])
    query = "&".join(f"{name}={value}" for name, value in pairs if name != TOKEN_PARAMETER)
    return replace(request, headers=headers, target=request.path + (query and f"?{query}"))


def token_of(request: Request, rule: Rule, reader: Policy | None = None) -> Claims | None:
    """The claims of the request's token. None if the rule verifies none that counts for `reader`."""
    checks = token_checks(rule.policies)
    if isinstance(reader, AccessRules):
        checks = tuple(trusted_checks(rule, reader).values())
    if not any(isinstance(each, JwtAuthn) for each in checks):
        return UNKNOWN_CLAIMS if checks else None
    bearers = [value.partition("Bearer ")[2] for value in request.values("authorization")]
    token = next(filter(None, bearers + values_of(QUERY + TOKEN_PARAMETER, request)), "")
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError, RecursionError):
        return {}
    return claims if isinstance(claims, dict) else {}


def _past_jwt_authns(request: Request, rule: Rule) -> Request:
    token, headers = token_of(request, rule) or {}, claim_headers(outermost_first(rule))
    request, vouched = _without_token(request, rule), set(map(hyphenated, headers))
    kept = (each for each in request.headers if hyphenated(each[0]) not in vouched)
    written = ((name, ",".join(texts_of(token, path))) for name, (_, path) in headers.items())
    return replace(request, headers=(*kept, *(each for each in written if _FITS_A_HEADER.fullmatch(each[1]))))
