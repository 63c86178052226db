"""These tests need a cluster with isoline installed. docs/testing.md says how to run them."""

import os
import secrets

import pytest

from tests.support.cluster import Cluster

# These need a cluster with no release, or with the previous CRDs, so they run only when they are named.
collect_ignore = ["test_upgrade.py", "test_crd_upgrade.py"]


@pytest.fixture(scope="session")
def whole_cluster():
    # Never ~/.kube/config by default: these tests kill isoline's pods.
    if not os.environ.get("KUBECONFIG"):
        pytest.exit("run `make test-cluster`, or set KUBECONFIG to a cluster made for testing", returncode=2)
    return Cluster()


@pytest.fixture
def namespace(whole_cluster):
    """The name of a fresh namespace, deleted after the test."""
    name = f"isoline-test-{secrets.token_hex(4)}"
    whole_cluster.kubectl("create", "namespace", name)
    yield name
    whole_cluster.delete(f"namespace/{name}", "--wait=false")


@pytest.fixture
def cluster(whole_cluster, namespace):
    """The cluster, with the fresh namespace as the default."""
    return whole_cluster.within(namespace)
