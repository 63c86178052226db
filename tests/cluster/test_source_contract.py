"""Secrets and ConfigMaps mean to the installed controller what they mean in files."""

import json

from tests.support.cluster import eventually
from tests.support.source_contract import CASES, HOLDERS, USERS


def test_an_object_that_comes_to_be_used_means_what_it_does_in_files(cluster, namespace):
    def apply(manifests):
        items = [each | {"metadata": each["metadata"] | {"namespace": namespace}} for each in manifests]
        cluster.apply(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))

    def all_are_right():
        users = cluster.get("gateways,routepolicies")
        statuses = {each["metadata"]["name"]: each.get("status", {}) for each in users}
        for case in CASES:
            assert case.verdict(statuses) is case.is_usable, (case.name, statuses)
        return True

    apply(HOLDERS)
    apply(USERS)
    eventually(all_are_right)
