"""`check --crds` and a real API server, on the upstream examples and on mutations of them."""

import copy
import json
import os
import random
import subprocess

import yaml

from isoline.schemas.definitions import Definitions
from testcluster import gomodule
from tests.support.prerequisites import needs_folder
from tests.support.upstream import UPSTREAM

MUTATIONS = int(os.environ.get("ISOLINE_MUTATIONS", 500))
CONTOUR = UPSTREAM.parent / "contour"
ODD_VALUES = [
    *("", "a", "A", "a b", "a\n", "é", "*", "*.a", "a" * 64, "a" * 300, "/", "//", "/a/..", "/%2f", "/a#"),
    *("1.2.3.4", "01.2.3.4", "1.2.3", "::1", "::ffff:1.2.3.4", "fe80::1%a", "0s", "1ms", "2h", "1d", "1.5s"),
    *(0, 1, -1, 101, 302, 65536, 2**31, 1.0, 1.5, True, None, [], {}, [None], [{}]),
]


def documents_in(*folders):
    files = sorted(file for folder in folders for file in folder.rglob("*.yaml"))
    found = (each for file in files for each in yaml.load_all(file.read_bytes(), yaml.CSafeLoader))
    return [each for each in found if isinstance(each, dict) and "spec" in each]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def mutated(chance, document, by_key):
    document = copy.deepcopy(document)
    holder, key = chance.choice([(document, "spec"), *places(document["spec"])][1:] or [(document, "spec")])
    match chance.choice(["odd", "odd", "borrow", "borrow", "graft", "graft", "drop", "repeat"]):
        case "borrow" if key in by_key:
            holder[key] = chance.choice(by_key[key])[key]
        case "graft" if key in by_key:  # A field that a like object has, which CEL rules may not allow here.
            holder |= chance.choice(by_key[key]) | holder
        case "drop":
            del holder[key]
        case "repeat" if isinstance(holder, list):
            holder.append(holder[key])
        case _:
            holder[key] = chance.choice(ODD_VALUES)
    return document


def compare(cluster, crds, examples, count):
    definitions = Definitions()
    for crd in crds:
        definitions.add(crd)
    groups = {crd["spec"]["group"] for crd in crds}
    examples = [each for each in examples if each["apiVersion"].rpartition("/")[0] in groups]
    by_key = {}
    for holder, key in places([each["spec"] for each in examples]):
        if isinstance(key, str):
            by_key.setdefault(key, []).append(holder)
    chance = random.Random(count)
    cases = [*examples, *(mutated(chance, chance.choice(examples), by_key) for _ in range(count))]
    cases = [each | {"metadata": {"name": f"case-{n}"}} for n, each in enumerate(cases)]

    command = ["kubectl", "create", f"--namespace={cluster.namespace}", "--dry-run=server", "-oname", "-f-"]
    done = subprocess.run(command, input="\n".join(map(json.dumps, cases)), capture_output=True, text=True)
    accepted = {line.rpartition("/")[2] for line in done.stdout.split()}
    print(f"The server accepted {len(accepted)} of {len(cases)}.")
    assert len(cases) / 4 < len(accepted) < len(cases) * 0.9, done.stderr[-2000:]
    for case in cases:
        name, result = case["metadata"]["name"], definitions.validate(case)
        said = [line for line in done.stderr.splitlines() if f'"{name}"' in line]
        assert (not result.faults, result.unchecked) == (name in accepted, []), (
            json.dumps(case),
            result,
            said,
        )


def test_gateway_api(cluster):
    source = gomodule.source("sigs.k8s.io/gateway-api")
    crds = [each for each in cluster.get("crds") if each["spec"]["group"].startswith("gateway.networking.")]
    compare(cluster, crds, documents_in(source / "examples", source / "hack/invalid-examples"), MUTATIONS)


@needs_folder(CONTOUR)
def test_contour(cluster):
    group = f"{cluster.namespace}.example"  # So that the controller does not take them up.
    text = (CONTOUR / "crds.yaml").read_text().replace("projectcontour.io", group)
    crds = [
        each for each in yaml.load_all(text, yaml.CSafeLoader) if each["spec"]["names"]["kind"] == "HTTPProxy"
    ]
    proxies = [each for each in documents_in(CONTOUR / "examples") if each["kind"] == "HTTPProxy"]
    examples = [
        each | {"apiVersion": each["apiVersion"].replace("projectcontour.io", group)} for each in proxies
    ]
    cluster.apply(json.dumps(crds[0]))
    try:
        cluster.wait(f"crd/httpproxies.{group}", "Established")
        compare(cluster, crds, examples, MUTATIONS // 2)
    finally:
        cluster.delete(f"crd/httpproxies.{group}")
