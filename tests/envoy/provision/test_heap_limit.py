"""A real Envoy with a managed pod's default heap limit, as the kubelet fills it in."""

import json
from copy import deepcopy
from datetime import UTC, datetime

import pytest

from isoline.trust import authority
from tests.support.cluster import eventually
from tests.support.pod_envoy import PodEnvoy, fetch
from tests.unit.provision.test_manifests import PROXY, objects, pod


@pytest.mark.parametrize(("memory", "status"), [(2**20, 503), (2**34, 200)])
def test_requests_are_turned_away_when_memory_runs_out(memory, status):
    arguments = pod(objects())["spec"]["initContainers"][0]["args"]
    managed = json.loads(arguments[-1].replace("$(MEMORY_LIMIT)", str(memory)))
    bundle = authority.trust_bundle(authority.renewed([], datetime.now(UTC)))
    with PodEnvoy(PROXY.gateway, 1, bundle, "token") as envoy:
        del envoy.config["dynamic_resources"], envoy.config["layered_runtime"]["layers"][1:]
        envoy.config["overload_manager"] = managed["overload_manager"]
        listeners = envoy.config["static_resources"]["listeners"]
        web = {"name": "web", "stat_prefix": "web", "bypass_overload_manager": False}
        listeners.append(deepcopy(listeners[1]) | web)
        eventually(envoy.start().is_ready)
        eventually(lambda: fetch(envoy.port("web"), "/stats/prometheus")[0] == status)
