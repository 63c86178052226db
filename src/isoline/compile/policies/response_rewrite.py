from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.model.policies.response_rewrite import ResponseRewrite
from isoline.model.record import Origin


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[ResponseRewrite]:
    if policy := spec.response_rewrite_policy:
        parts = policy.location, policy.cookie_domain, policy.cookie_path
        if any(parts):
            yield ResponseRewrite(*((each.match, each.replacement) if each else None for each in parts))


COMPILER = PolicyCompiler(_compile, convert=None)
