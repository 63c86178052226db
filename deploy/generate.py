"""Writes all that is generated from the source. Needs `helm`. Run it as `make manifests`."""

import subprocess
from pathlib import Path

from deploy import field_reference
from isoline.api import crd

ROOT = Path(__file__).parent.parent
CHART = ROOT / "charts/isoline"
CRDS = CHART / "crds/isoline.yaml"
HTTPPROXY_CRDS = CHART / "files/httpproxy-crds.yaml"
MANIFESTS = ROOT / "deploy/isoline.yaml"

_HEADER = """\
# Generated from charts/isoline by `make manifests`.
apiVersion: v1
kind: Namespace
metadata:
  name: isoline-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def field_references() -> dict[Path, str]:
    folder = ROOT / "docs/fields"
    return {
        folder / f"{each['spec']['names']['singular']}.md": field_reference.page(each)
        for each in crd.definitions()
    }


def plain_manifests(chart: Path = CHART) -> str:
    command = ["helm", "template", "isoline", str(chart), "--namespace=isoline-system", "--include-crds"]
    command += ["--kube-version=1.34.0"]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = (line for line in rendered.splitlines(keepends=True) if line.strip() and not line.startswith("#"))
    return _HEADER + "".join(lines)


if __name__ == "__main__":
    CRDS.write_text(crd.as_yaml())
    HTTPPROXY_CRDS.write_text(crd.as_yaml(crd.HTTPPROXY_GROUP))
    for file, text in field_references().items():
        file.write_text(text)
    MANIFESTS.write_text(plain_manifests())
