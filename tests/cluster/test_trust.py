"""With the tokens that Kubernetes issues, a proxy gets its own Gateway's keys and no other's."""

import json
import queue
import re
import subprocess
from contextlib import contextmanager
from datetime import UTC, datetime

import grpc
import pytest
from envoy.service.discovery.v3.ads_pb2_grpc import AggregatedDiscoveryServiceStub
from envoy.service.discovery.v3.discovery_pb2 import DeltaDiscoveryRequest

from isoline.render.bootstrap.bootstrap import GATEWAY_METADATA
from isoline.render.output import Kind
from isoline.trust import authority
from isoline.trust.tokens import AUDIENCE
from tests.support.site import gateway


def create_gateway(cluster, name):
    """With a certificate in a Secret of the same name. Returns its private key."""
    pair = authority.server_key_pair(authority.renewed([], datetime.now(UTC))[0])
    files = {"tls.crt": pair.certificate_pem(), "tls.key": pair.key_pem()}
    literals = (f"--from-literal={file}={pem.decode()}" for file, pem in files.items())
    cluster.kubectl("create", "secret", "generic", name, "--type=kubernetes.io/tls", *literals)
    manifest = json.loads(gateway(name))
    tls = {"certificateRefs": [{"name": name}]}
    manifest["spec"]["listeners"] = [{"name": "https", "protocol": "HTTPS", "port": 443, "tls": tls}]
    cluster.apply(json.dumps(manifest))
    return pair.key_pem()


@contextmanager
def xds_address():
    command = ["kubectl", "port-forward", "--namespace=isoline-system", "service/isoline", ":xds"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as forward:
        try:
            yield re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
        finally:
            forward.kill()


@contextmanager
def stream_of_keys(cluster, gateway_name, token, encrypted=True):
    """Ask for both Gateways' certificates at once, as a proxy of that Gateway."""
    trusted = json.loads(cluster.get("configmap/isoline-shop")["data"]["xds-authority.json"])
    bundle = trusted["resources"][0]["validation_context"]["trusted_ca"]["inline_string"]
    requests = queue.Queue()
    names = [f"{cluster.namespace}/{name}" for name in ("bank", "shop")]
    node = {"id": "test", "cluster": f"{cluster.namespace}/{gateway_name}"}
    requests.put(DeltaDiscoveryRequest(node=node, type_url=Kind.SECRET, resource_names_subscribe=names))
    metadata = [
        (GATEWAY_METADATA, node["cluster"]),
        *([("authorization", f"Bearer {token}")] if token else []),
    ]
    options = [("grpc.ssl_target_name_override", authority.SERVER_NAME), ("grpc.enable_http_proxy", 0)]
    credentials = grpc.ssl_channel_credentials(bundle.encode())
    with xds_address() as address:
        channel = (
            grpc.secure_channel(address, credentials, options)
            if encrypted
            else grpc.insecure_channel(address, options)
        )
        with channel:
            stub = AggregatedDiscoveryServiceStub(channel)
            try:
                yield stub.DeltaAggregatedResources(iter(requests.get, None), metadata=metadata, timeout=120)
            finally:
                requests.put(None)


def fetch_keys(*arguments, **options):
    with stream_of_keys(*arguments, **options) as stream:
        return next(stream).SerializeToString()


def refusal(*arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        fetch_keys(*arguments, **options)
    return caught.value.code()


def test_a_proxy_gets_its_own_gateways_keys_and_no_others(cluster):
    shop_key, bank_key = create_gateway(cluster, "shop"), create_gateway(cluster, "bank")
    for name in ("shop", "bank"):
        cluster.wait(f"gateway/{name}", "Programmed")

    def token(account, *options):
        return cluster.kubectl("create", "token", account, *options).strip()

    of_shop = token("isoline-shop", f"--audience={AUDIENCE}")
    received = fetch_keys(cluster, "shop", of_shop)
    assert shop_key in received
    assert bank_key not in received
    assert bank_key in fetch_keys(cluster, "bank", token("isoline-bank", f"--audience={AUDIENCE}"))

    for wrong in (of_shop, token("isoline-bank"), token("default", f"--audience={AUDIENCE}"), ""):
        assert refusal(cluster, "bank", wrong) == grpc.StatusCode.PERMISSION_DENIED
    assert refusal(cluster, "shop", of_shop, encrypted=False) == grpc.StatusCode.UNAVAILABLE


def test_a_stream_ends_with_its_token_or_its_account(cluster):
    keys = {name: create_gateway(cluster, name) for name in ("shop", "bank")}
    for name in keys:
        cluster.wait(f"gateway/{name}", "Programmed")
    # No token expires in under ten minutes, but one that is bound to a Secret goes with it.
    cluster.kubectl("create", "secret", "generic", "anchor")
    create = ("create", "token", f"--audience={AUDIENCE}")
    bound = ("--bound-object-kind=Secret", "--bound-object-name=anchor")
    of_shop = cluster.kubectl(*create, "isoline-shop", *bound).strip()
    of_bank = cluster.kubectl(*create, "isoline-bank").strip()

    with stream_of_keys(cluster, "shop", of_shop) as shop, stream_of_keys(cluster, "bank", of_bank) as bank:
        assert keys["shop"] in next(shop).SerializeToString()
        assert keys["bank"] in next(bank).SerializeToString()
        cluster.delete("secret/anchor")
        cluster.delete("serviceaccount/isoline-bank", "--wait=false")  # isoline makes another at once.
        for stream in (shop, bank):
            with pytest.raises(grpc.RpcError) as caught:
                list(stream)
            assert caught.value.details() == "this stream's token is no longer valid"
    assert refusal(cluster, "shop", of_shop) == grpc.StatusCode.PERMISSION_DENIED
