"""RoutePolicy's redirects and path rewrites."""

import re2

from isoline.api.isoline.redirects import PathRewritePolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.findings import PolicyError
from isoline.compile.http_text import as_path
from isoline.compile.policies.base import INVALID
from isoline.compile.regexes import regex_error
from isoline.model.matching.matches import REGEX_OPTIONS
from isoline.model.record import Origin
from isoline.model.rules import GROUP, PathChange, Redirect


def group_count(regex: str) -> int:
    return 0 if regex_error(regex) else int(re2.compile(regex.encode(), REGEX_OPTIONS).groups)


def path_rewrite(origin: Origin, policy: PathRewritePolicy | None) -> PathChange | None:
    if policy is None:
        return None
    origin, text = origin.at("pathRewritePolicy"), policy.replacement
    # Inside a group, an unfinished `\Q` would swallow the rest.
    if error := regex_error(policy.regex) or regex_error(f"^(?:{policy.regex})$"):
        raise PolicyError(origin.at("regex"), INVALID, error)
    if (wanted := max(map(int, GROUP.findall(text)), default=0)) > group_count(policy.regex):
        raise PolicyError(
            origin.at("replacement"), INVALID, f"has ${wanted}, but the regex has no such group"
        )
    if not (text.startswith("/") or GROUP.match(text)):
        raise PolicyError(origin.at("replacement"), INVALID, "must start with '/' or a group")
    return PathChange(as_path(f"/{text}")[1:], whole=True, pattern=policy.regex)


def policy_redirect(origin: Origin, spec: RoutePolicySpec) -> Redirect | None:
    if (to := spec.redirect_policy) is None:
        return None
    rewrite = path_rewrite(origin, spec.path_rewrite_policy)
    if rewrite and (to.url or to.path or to.remove_trailing_slash):
        message = "cannot be combined with a redirect's url, path or removeTrailingSlash"
        raise PolicyError(origin.at("pathRewritePolicy"), INVALID, message)
    if spec.direct_response_policy:
        raise PolicyError(
            origin.at("redirectPolicy"), INVALID, "cannot be combined with directResponsePolicy"
        )
    if to.url:
        return Redirect(to.status_code, url=to.url)
    return Redirect(
        to.status_code,
        to.scheme,
        to.hostname,
        to.port,
        PathChange(as_path(to.path), whole=True) if to.path else rewrite,
        as_requested=to.scheme is None,
        drops_query=to.remove_query,
        drops_final_slash=to.remove_trailing_slash,
    )
