"""Contour's own examples: each converts with an empty diff, or with each difference named."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support.conversion import isoline
from tests.support.documents import backend, flatten
from tests.support.pki import Certificate
from tests.support.upstream import UPSTREAM, needs_upstream

pytestmark = needs_upstream

EXAMPLES = UPSTREAM.parent / "contour/examples"
CRDS = UPSTREAM / "crds"
OWN_CRDS = Path(__file__).parents[3] / "charts/isoline/crds"

DIFFERENCES = {
    "httpproxy-tls": {"answer", "refusal"},
    "httpproxy-tls-cert-delegation": {"answer", "refusal"},
    "httpproxy-tls-permitinsecure": {"answer", "refusal"},
    "httpproxy-tls-upstream": {"backend connection"},
    "httpproxy-response-timeout": {"timeouts", "retries"},
    "httpproxy-inclusion-across-namespaces": {"answer", "refusal"},
    "httpproxy-tls-passthrough": {"timeouts"},
    "httpproxy-tls-termination": {"timeouts"},
}
"""The aspects, for those whose diff is not empty."""
REPAIRS = {
    "httpproxy-lb-request-hash": ("Options:\n          name:", "Options:\n          headerName:"),
    "httpproxy-response-timeout": ("projectcontour.io/v1alpha1", "projectcontour.io/v1"),
}
"""For those that no API server would admit."""


def with_what_it_names(text):
    documents = [each for each in yaml.safe_load_all(text) if each]
    found = {}
    for proxy in (each for each in documents if each["kind"] == "HTTPProxy"):
        namespace, spec = proxy["metadata"].get("namespace", "default"), proxy["spec"]
        if name := spec.get("virtualhost", {}).get("tls", {}).get("secretName"):
            found[name] = Certificate("example.com").secret(name if "/" in name else f"{namespace}/{name}")
        for holder in (*spec.get("routes", ()), spec.get("tcpproxy", {})):
            for each in holder.get("services", ()):
                name = f"{namespace}/{each['name']}"
                found[name] = backend(name, 9000)
                port = found[name][0]["spec"]["ports"][0]
                port["port"] = each["port"]
                if validation := each.get("validation"):
                    port["appProtocol"] = "https"
                    found["ca"] = Certificate("ca").secret(validation["caSecret"])
                    found["ca"]["stringData"]["ca.crt"] = found["ca"]["stringData"]["tls.crt"]
    return yaml.safe_dump_all([*documents, *flatten(found.values())])


@pytest.mark.parametrize("file", sorted(EXAMPLES.rglob("*.yaml")), ids=lambda file: file.stem)
def test_an_example_converts(file, tmp_path):
    text, old, new = file.read_text(), tmp_path / "old.yaml", tmp_path / "new.yaml"
    if file.stem in REPAIRS:
        assert "stays as it is" in isoline("convert", file).stderr
        text = text.replace(*REPAIRS[file.stem])
    old.write_text(with_what_it_names(text))
    result = isoline("convert", old)
    new.write_text(result.stdout)

    assert "HTTPProxy" not in {each["kind"] for each in yaml.safe_load_all(result.stdout)}, result.stderr
    differences = json.loads(isoline("diff", old, new, "-o", "json").stdout)["differences"]
    changes = [change for each in differences for change in each["changes"]]
    assert {each["aspect"] for each in changes} == DIFFERENCES.get(file.stem, set()), result.stderr
    assert not any(each["protection"] for each in changes)
    for change in changes:
        assert all(side in result.stderr for side in (change["old"], change["new"]) if side)
    is_same = not changes and "Converted 0 of 0" not in result.stderr
    assert ("every request has the same outcome" in result.stderr) == is_same
    checked = isoline("check", new, "--crds", CRDS, "--crds", OWN_CRDS)
    assert checked.exit_code == 0, checked.output
