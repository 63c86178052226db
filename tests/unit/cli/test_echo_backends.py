"""What `run --echo-backends` serves, the other commands can be asked about."""

import json
import re
import shutil
from pathlib import Path

from click.testing import CliRunner

from isoline.cli.main import main

DEMO = str(Path(__file__).parents[3] / "examples/demo")


def isoline(*arguments):
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_check_misses_nothing_that_is_stood_in_for():
    assert isoline("check", DEMO).exit_code == 1
    assert json.loads(isoline("check", DEMO, "--echo-backends", "-o", "json").stdout)["findings"] == []
    assert isoline("check", "--cluster", "--echo-backends").exit_code == 2


def test_explain_follows_a_request_to_its_service():
    result = isoline("explain", "https://shop.example.com:8443/api", DEMO, "--echo-backends", "-o", "json")
    answer = json.loads(result.stdout)
    assert (answer["status"], [each["name"] for each in answer["backends"]]) == (None, ["api"])


def test_diff_tells_one_stand_in_from_another(tmp_path):
    edited = shutil.copytree(DEMO, tmp_path / "edited")
    assert isoline("diff", DEMO, str(edited), "--echo-backends").exit_code == 0
    shop = edited / "shop.yaml"
    shop.write_text(shop.read_text().replace("name: api,", "name: other,"))
    (fate,) = re.findall("outcome: .*", isoline("diff", DEMO, str(edited), "--echo-backends").stdout)
    assert re.findall(r"default/\w+", fate) == ["default/api", "default/other"]
