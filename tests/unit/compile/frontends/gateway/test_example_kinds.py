import json

import yaml
from click.testing import CliRunner

from isoline.api.kinds import BY_KIND
from isoline.cli.main import main
from tests.support.upstream import UPSTREAM, needs_upstream

WITHOUT_STATUS = {"Namespace", "ReferenceGrant"}


@needs_upstream
def test_check_understands_every_kind_in_the_examples():
    folder = UPSTREAM / "examples"
    manifests = (
        each for file in folder.rglob("*.yaml") for each in yaml.load_all(file.read_text(), yaml.CSafeLoader)
    )
    kinds = {each["kind"] for each in manifests if each}
    result = CliRunner().invoke(main, ["check", "--all-classes", "-o", "json", str(folder)])
    assert kinds <= BY_KIND.keys()
    assert {
        each["kind"] for each in json.loads(result.stdout)["objects"] if each["status"]
    } == kinds - WITHOUT_STATUS
