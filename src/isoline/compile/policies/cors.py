"""Compiles the `corsPolicy` of an HTTPProxy or a RoutePolicy."""

import re
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from isoline.api.contour import security
from isoline.api.isoline.cors import CORSPolicy
from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.api.schema.duration import parse_duration
from isoline.compile.findings import IGNORED_FIELD, Findings, PolicyError
from isoline.compile.policies.base import Context, ConvertedRoute, PolicyCompiler
from isoline.compile.regexes import regex_error
from isoline.model.policies.cors import Cors
from isoline.model.record import Origin

_INVALID = "CORSError/PolicyDidNotParse"
_URL = re.compile(r"[a-z][-+.a-z0-9]*://(?:[-\w.~!$&'()*+,;=]+|\[[0-9a-fA-F:.]+\])(?::[0-9]*)?", re.ASCII)
"""An `allowOrigin` entry that is a URL with no path is matched exactly. Any other is a regex."""


def cors(origin: Origin, policy: security.CORSPolicy | None, findings: Findings) -> Cors | None:
    if policy is None:
        return None
    exact, patterns = [], []
    for position, text in enumerate(policy.allow_origin):
        here = origin.at("allowOrigin", position)
        if text == "*" or (_URL.fullmatch(text) and "*" not in text):
            exact.append(text)
        elif _URL.fullmatch(text):
            message = r"is compared as it stands, and matches no origin; write a regex such as https://.*\.example\.com"
            findings.warn(here, IGNORED_FIELD, message)
        elif error := regex_error(text):
            raise PolicyError(here, _INVALID, error)
        else:
            patterns.append(text)
    try:
        max_age = int(parse_duration(policy.max_age)) if policy.max_age else None
    except ValueError as error:
        raise PolicyError(origin.at("maxAge"), _INVALID, str(error)) from None
    return Cors(
        tuple(exact),
        policy.allow_methods,
        policy.allow_headers,
        policy.expose_headers,
        policy.allow_credentials,
        max_age,
        tuple(patterns),
        policy.allow_private_network,
        forwards_other_preflights=True,
    )


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Cors]:
    if (policy := spec.cors_policy) and (built := cors(origin.at("corsPolicy"), policy, context.findings)):
        yield replace(built, every_response=policy.every_response)


def _convert(_: tuple[Cors, ...], source: ConvertedRoute) -> RoutePolicySpec:
    policy = source.host.cors_policy if source.host else None
    return RoutePolicySpec(cors_policy=CORSPolicy(**asdict(policy)) if policy else None)


COMPILER = PolicyCompiler(_compile, _convert)
