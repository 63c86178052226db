"""The descriptor sets that RoutePolicies name. Each is read once, however many policies and rules use it."""

from isoline.api.isoline.route_policy import TranscodingPolicy
from isoline.api.kubernetes.core import ConfigMap
from isoline.compile.findings import PolicyError
from isoline.compile.objects import Objects
from isoline.compile.resolve.certificates import Unusable
from isoline.identity import Ref
from isoline.incremental import Graph
from isoline.model.policies import Transcoding
from isoline.model.record import Origin

_LARGEST_SET = 2**20
"""What a ConfigMap can hold in a cluster."""


class Transcodings:
    def __init__(self, graph: Graph, objects: Objects) -> None:
        self._config_maps = objects.of(ConfigMap)
        self._read = graph.memo(self._transcoding)

    def of(self, origin: Origin, policy: TranscodingPolicy | None) -> Transcoding | None:
        found = self._read((origin.ref.namespace, policy)) if policy else None
        if isinstance(found, Unusable):
            raise PolicyError(
                origin.at("descriptorSet"), "InvalidDescriptorSet", found.message, found.missing
            )
        return found

    def _transcoding(self, key: tuple[str, TranscodingPolicy]) -> Transcoding | Unusable:
        from isoline.compile.policies.descriptors import DescriptorError, rest_methods  # It loads protobuf.

        namespace, policy = key
        ref = Ref(ConfigMap.kind, namespace, policy.descriptor_set.config_map_name)
        if (config_map := self._config_maps.get(ref)) is None:
            return Unusable(f"{ref} does not exist", ref)
        entry = policy.descriptor_set.key
        if not (data := config_map.entries().get(entry)):
            return Unusable(f"{ref} has no descriptor set under {entry}")
        if len(data) > _LARGEST_SET:
            return Unusable(f"{entry} in {ref} has more than {_LARGEST_SET} bytes")
        try:
            methods = rest_methods(data, policy.services)
        except DescriptorError as error:
            return Unusable(f"{entry} in {ref} {error}")
        return Transcoding(data, methods, policy.preserve_field_names, policy.print_defaults)
