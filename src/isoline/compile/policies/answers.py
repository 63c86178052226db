"""Direct responses, redirects, and the internal redirects that Envoy follows itself."""

from isoline.api.contour.policies import DirectResponsePolicy, InternalRedirectPolicy, RequestRedirectPolicy
from isoline.compile.findings import PolicyError
from isoline.compile.http_text import as_path
from isoline.model.record import Origin
from isoline.model.rules import InternalRedirects, PathChange, Redirect, Respond, SchemeChange

_LONGEST_BODY = 4096
_SCHEME_CHANGES = {"Never": SchemeChange.NEVER, "SafeOnly": SchemeChange.SAFE, "Always": SchemeChange.ALWAYS}


def direct_response(origin: Origin, policy: DirectResponsePolicy) -> Respond:
    if (size := len(policy.body.encode(errors="replace"))) > _LONGEST_BODY:
        message = f"must have at most {_LONGEST_BODY} bytes, not {size}"
        raise PolicyError(origin.at("body"), "RouteError/DirectResponsePolicyNotValid", message)
    return Respond(policy.status_code, policy.body)


def redirect(origin: Origin, policy: RequestRedirectPolicy) -> Redirect:
    if policy.path and policy.prefix:
        message = "cannot be combined with path"
        raise PolicyError(origin.at("prefix"), "RouteError/RequestRedirectPolicy", message)
    text = policy.path or policy.prefix
    change = PathChange(as_path(text, keep="?#[]"), bool(policy.path), verbatim=True) if text else None
    return Redirect(
        policy.status_code, policy.scheme, policy.hostname, policy.port, change, as_requested=True
    )


def internal_redirects(policy: InternalRedirectPolicy | None) -> InternalRedirects | None:
    if policy is None:
        return None
    return InternalRedirects(
        policy.max_internal_redirects or 1,
        tuple(sorted(set(policy.redirect_response_codes))) or (302,),
        _SCHEME_CHANGES[policy.allow_cross_scheme_redirect],
        revisits=not policy.deny_repeated_route_redirect,
    )
