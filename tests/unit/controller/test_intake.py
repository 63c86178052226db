import base64
import json
import tracemalloc

from isoline.controller.ingest.intake import Intake
from isoline.controller.observe.metrics import Metrics
from isoline.identity import Ref


def raw(name, version="1", **fields):
    annotations = {"kubectl.kubernetes.io/last-applied-configuration": "x" * 5000}
    metadata = {"name": name, "namespace": "web", "resourceVersion": version, "annotations": annotations}
    return json.dumps({"metadata": metadata, **fields}).encode()


def test_unrelated_secrets_and_config_maps_cost_almost_nothing():
    intake = Intake(Metrics())
    data = {"dump.sql": base64.b64encode(b"x" * 50_000).decode()}
    for kind in ("Secret", "ConfigMap"):  # The first of a kind builds its reader.
        intake.put(Ref(kind, "web", "first"), raw("first", data=data))
    tracemalloc.start()
    for i in range(100):
        for kind in ("Secret", "ConfigMap"):
            intake.put(Ref(kind, "web", f"o{i}"), raw(f"o{i}", data=data))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(intake.take().records) == 202
    assert held / 200 < 1000


def test_certificates_are_kept():
    intake = Intake(Metrics())
    secret, config_map = Ref("Secret", "web", "a"), Ref("ConfigMap", "web", "a")
    intake.put(secret, raw("a", data={"tls.crt": "Yw==", "tls.key": "aw==", "password": "cA=="}))
    intake.put(config_map, raw("a", data={"ca.crt": "c", "other": "o"}))
    records = intake.take().records
    assert records[secret].data == {"tls.crt": b"c", "tls.key": b"k"}
    assert records[config_map].data == {"ca.crt": "c"}


def test_queued_changes_to_an_object_collapse_into_the_last():
    intake = Intake(Metrics())
    route, gone, service = (
        Ref("HTTPRoute", "web", "a"),
        Ref("HTTPRoute", "web", "b"),
        Ref("Service", "web", "a"),
    )
    intake.put(route, raw("a", "1", spec={}))
    intake.put(route, raw("a", "2", spec={"hostnames": ["a.test"]}, status={"parents": []}))
    intake.put(gone, raw("b", spec={}))
    intake.put(gone, None)
    intake.put(service, raw("a", status={"loadBalancer": {}}))
    records, statuses = intake.take()
    assert (records[route].spec.hostnames, records[gone]) == (("a.test",), None)
    assert (statuses.keys(), statuses[gone]) == ({route, gone}, None)
    assert (*statuses[route][:2], statuses[route].status) == ("2", 1, b'{"parents": []}')
    assert intake.take() == ({}, {})
