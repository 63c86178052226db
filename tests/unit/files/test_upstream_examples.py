import pytest

from isoline.files.errors import FileErrorKind
from isoline.files.manifests import Manifests
from isoline.identity import format_field
from tests.support.upstream import UPSTREAM, needs_upstream

pytestmark = needs_upstream

FAULTS = {
    "duplicate-listeners": "listeners[1].name",
    "hostname-udp": "listeners[0].hostname",
    "invalid-listener-name": "listeners[0].name",
    "invalid-tls-mode": "listeners[0].tls.mode",
    "duplicate-header-match": "rules[0].matches[0].headers[1].name",
    "httproute-portless-backend": "rules[0].backendRefs[0].port",
    "invalid-backend-group": "rules[0].backendRefs[0].group",
    "invalid-backend-port": "rules[0].backendRefs[0].port",
    "invalid-filter-duplicate": "rules[0].filters[1]",
    "invalid-filter-wrong-field": "rules[0].filters[0].requestHeaderModifier",
    "invalid-hostname": "hostnames[0]",
    "invalid-method": "rules[0].matches[0].method",
    "invalid-path-specialchars": "rules[0].matches[0].path.value",
    "missing-from": "from",
    "missing-to": "to",
}


def test_every_example_is_sound():
    files = sorted((UPSTREAM / "examples").rglob("*.yaml"))
    assert len(files) > 50
    for file in files:
        manifests = Manifests([file])
        assert [each.problems for each in manifests.load().values() if each.problems] == [], file
        # Some files show several variants of one object.
        assert [error for error in manifests.errors if error.kind is not FileErrorKind.CONFLICT] == []


@pytest.mark.parametrize(
    "file", sorted(UPSTREAM.glob("invalid-examples/*/*.yaml")), ids=lambda file: file.stem
)
def test_every_invalid_example_names_its_fault(file):
    (resource,) = Manifests([file]).load().values()
    assert resource.problems
    if file.stem in FAULTS:
        assert format_field(resource.problems[0].field) == f"spec.{FAULTS[file.stem]}"
