"""Writes all that is generated from the source. Needs `helm`. Run it as `make manifests`."""

import json
import subprocess
import sys
from pathlib import Path

import yaml

from deploy import field_reference
from isoline.api import crd
from isoline.api.isoline.parameters import ParametersSpec
from isoline.config.keys import Envoy
from isoline.identity import Ref
from isoline.model.gateways import Proxy
from isoline.provision.metadata import BUILT_IN, selector
from isoline.provision.pod import Installation, pod_template

ROOT = Path(__file__).parent.parent
CHART = ROOT / "charts/isoline"
CRDS = CHART / "crds/isoline.yaml"
HTTPPROXY_CRDS = CHART / "files/httpproxy-crds.yaml"
BUILT_IN_POD = CHART / "files/built-in-pod.yaml"
MANIFESTS = ROOT / "deploy/isoline.yaml"

_GENERATED = "# Generated from isoline.provision.pod by `make manifests`.\n"
_HEADER = """\
# Generated from charts/isoline by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: isoline-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def built_in_pod() -> str:
    """The pod of a managed Envoy, with `@NAMES@` that the chart fills in."""
    gateway, port = Ref("Gateway", "@NAMESPACE@", BUILT_IN), 1234567
    installation = Installation("@XDS_HOST@", port, Envoy().image, "@DRAIN_IMAGE@")
    pod = pod_template(Proxy(gateway, "", ()), ParametersSpec(), installation)
    pod["metadata"]["labels"] = selector(gateway)
    arguments = pod["spec"]["initContainers"][0]["args"]
    arguments[arguments.index("--concurrency") + 1] = "@WORKERS@"
    arguments[-1] = (
        arguments[-1].replace(f"@NAMESPACE@/{BUILT_IN}", "@GATEWAY@").replace(str(port), "@XDS_PORT@")
    )
    return _GENERATED + yaml.safe_dump(json.loads(json.dumps(pod)), sort_keys=False, width=sys.maxsize)


def field_references() -> dict[Path, str]:
    folder = ROOT / "docs/fields"
    return {
        folder / f"{each['spec']['names']['singular']}.md": field_reference.page(each)
        for each in crd.definitions()
    }


def plain_manifests(chart: Path = CHART) -> str:
    command = ["helm", "template", "isoline", str(chart), "--namespace=isoline-system", "--include-crds"]
    command += ["--kube-version=1.34.0", "--api-versions=gateway.networking.k8s.io/v1/GatewayClass"]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = (line for line in rendered.splitlines(keepends=True) if line.strip() and not line.startswith("#"))
    return _HEADER + "".join(lines)


if __name__ == "__main__":
    CRDS.write_text(crd.as_yaml())
    HTTPPROXY_CRDS.write_text(crd.as_yaml(crd.HTTPPROXY_GROUP))
    BUILT_IN_POD.write_text(built_in_pod())
    for file, text in field_references().items():
        file.write_text(text)
    MANIFESTS.write_text(plain_manifests())
