"""REST to gRPC transcoding, from a descriptor set in a ConfigMap."""

import functools
from collections.abc import Iterator

from isoline.api.isoline.route_policy import RoutePolicySpec, TranscodingPolicy
from isoline.api.kubernetes.core import ConfigMap
from isoline.compile.findings import PolicyError
from isoline.compile.policies.base import Context, PolicyCompiler
from isoline.identity import Ref
from isoline.model.policies.transcoding import Transcoding
from isoline.model.record import Origin

_LARGEST_SET = 2**20
"""What a ConfigMap can hold in a cluster."""
_REASON = "InvalidDescriptorSet"


def _compile(origin: Origin, spec: RoutePolicySpec, context: Context) -> Iterator[Transcoding]:
    if not (policy := spec.grpc_policy and spec.grpc_policy.transcoding):
        return
    here, key = origin.at("grpcPolicy", "transcoding", "descriptorSet"), policy.descriptor_set.key
    ref = Ref(ConfigMap.kind, origin.ref.namespace, policy.descriptor_set.config_map_name)
    if (config_map := context.objects.of(ConfigMap).get(ref)) is None:
        raise PolicyError(here, _REASON, f"{ref} does not exist", ref)
    if not (data := config_map.entries().get(key)):
        raise PolicyError(here, _REASON, f"{ref} has no descriptor set under {key}")
    if len(data) > _LARGEST_SET:
        raise PolicyError(here, _REASON, f"{key} in {ref} has more than {_LARGEST_SET} bytes")
    if isinstance(transcoding := _transcoding(data, policy), str):
        raise PolicyError(here, _REASON, f"{key} in {ref} {transcoding}")
    yield transcoding


@functools.lru_cache(maxsize=16)  # Policies that name one descriptor set share a record.
def _transcoding(data: bytes, policy: TranscodingPolicy) -> Transcoding | str:
    """Or what is wrong with the descriptor set."""
    from isoline.compile.policies.descriptors import DescriptorError, rest_methods  # It loads protobuf.

    try:
        methods = rest_methods(data, policy.services)
    except DescriptorError as error:
        return str(error)
    return Transcoding(data, methods, policy.preserve_field_names, policy.print_defaults)


COMPILER = PolicyCompiler(_compile, convert=None)
