import pytest
import yaml

from testcluster import report


def write(folder, profiles):
    path = folder / "written.yaml"
    heading = {
        "gatewayAPIChannel": "experimental",
        "implementation": {"version": "v1.2.3"},
        "mode": "default",
    }
    path.write_text(yaml.safe_dump(heading | {"profiles": profiles}))
    return path


def successes():
    return [{"name": name, "core": {"result": "success"}} for name in report.PROFILES]


def test_a_whole_report_is_kept_under_the_name_that_upstream_asks_for(tmp_path):
    written = write(tmp_path, successes())
    assert report.faults(written) == []
    kept = report.keep(written, tmp_path / "dist")
    assert kept == tmp_path / "dist/experimental-v1.2.3-default-report.yaml"
    assert kept.read_text() == written.read_text()


def test_an_absent_report_is_a_fault(tmp_path):
    (fault,) = report.faults(tmp_path / "written.yaml")
    assert "wrote no report" in fault


def test_a_missing_profile_is_a_fault(tmp_path):
    assert report.faults(write(tmp_path, successes()[:-1])) == ["the report lacks the profile MESH-GRPC"]
    assert len(report.faults(write(tmp_path, None))) == 7


@pytest.mark.parametrize("level", ["core", "extended"])
@pytest.mark.parametrize("result", ["partial", "failure"])
def test_anything_short_of_success_is_a_fault(tmp_path, level, result):
    profiles = successes()
    profiles[0][level] = {"result": result}
    assert report.faults(write(tmp_path, profiles)) == [
        f"the report has '{result}' for the {level} tests of GATEWAY-HTTP"
    ]
