"""ReferenceGrants, each as narrow as it can be."""

from collections import defaultdict
from collections.abc import Iterator

from isoline.api.gateway.referencegrant import ReferenceGrant
from isoline.api.kinds import BY_KIND
from isoline.convert.manifests import Document, in_batches, manifest
from isoline.convert.names import Names
from isoline.identity import Ref

_MOST_TARGETS = 16


class Grants:
    def __init__(self) -> None:
        self._targets: dict[tuple[str, str, str], set[Ref]] = defaultdict(set)

    def reference(self, user: Ref, kind: str, written: Document) -> Document:
        """Drops the namespace of a local reference. For any other, records that `user` needs a grant."""
        target = Ref(kind, written["namespace"], written["name"])
        if target.namespace == user.namespace:
            return {key: value for key, value in written.items() if key != "namespace"}
        self._targets[target.namespace, user.kind, user.namespace].add(target)
        return written

    def manifests(self, names: Names) -> Iterator[tuple[Ref, Document]]:
        for (namespace, kind, other), targets in sorted(self._targets.items()):
            for some in in_batches(sorted(targets), _MOST_TARGETS):
                spec = {
                    "from": [{"group": BY_KIND[kind].group, "kind": kind, "namespace": other}],
                    "to": [
                        {"group": BY_KIND[to.kind].group, "kind": to.kind, "name": to.name} for to in some
                    ],
                }
                ref = names.take(Ref(ReferenceGrant.kind, namespace, f"{kind.lower()}-in-{other}"))
                yield ref, manifest(ref, spec)
