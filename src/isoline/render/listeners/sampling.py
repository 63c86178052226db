"""Which requests are traced, as an expression for Envoy's CEL sampler.

Envoy's other samplers cannot give a caller's traces a share of their own. This one takes only a syntax tree.
"""

from envoy.extensions.tracers.opentelemetry.samplers.v3.cel_sampler_pb2 import CELSamplerConfig

from isoline.model.telemetry import Sampler
from isoline.render.protos import Fields, extension

_REQUEST: Fields = {"ident_expr": {"name": "request"}}
_IS_SAMPLED = "^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f][13579bdf]"


def sampler(settings: Sampler) -> Fields:
    test = _among(settings.new_share)
    if settings.parent_share is not None:
        headers, name = _of_request("headers"), _text("traceparent")
        is_sampled = _call("matches", _call("_[_]", headers, name), _text(_IS_SAMPLED))
        inherited = _call("_&&_", is_sampled, _among(settings.parent_share))
        test = _call("_?_:_", _call("@in", name, headers), inherited, test)
    config = CELSamplerConfig(expression={"cel_expr_parsed": {"expr": test}})
    return extension("envoy.tracers.opentelemetry.samplers.cel", config)


def _among(share: float) -> Fields:
    """Like Envoy's own sampling, this takes its random number from the start of the request's ID."""
    if share in (0, 100):
        return {"const_expr": {"bool_value": bool(share)}}
    return _call("_<_", _of_request("id"), _text(f"{int(share / 100 * 2**32):08x}"))


def _of_request(field: str) -> Fields:
    return {"select_expr": {"operand": _REQUEST, "field": field}}


def _call(function: str, *arguments: Fields) -> Fields:
    return {"call_expr": {"function": function, "args": arguments}}


def _text(value: str) -> Fields:
    return {"const_expr": {"string_value": value}}
