"""The ConformanceReport that the suite writes, and that upstream takes for its list of implementations."""

import shutil
from pathlib import Path

import yaml

from testcluster.build import VERSION

PROFILES = (
    "GATEWAY-HTTP",
    "GATEWAY-GRPC",
    "GATEWAY-TLS",
    "GATEWAY-TCP",
    "GATEWAY-UDP",
    "MESH-HTTP",
    "MESH-GRPC",
)

_HOME = "https://isoline.dev"


def flags(output: Path) -> tuple[str, ...]:
    return (
        f"-report-output={output}",
        "-organization=isoline",
        "-project=isoline",
        f"-version=v{VERSION}",
        f"-url={_HOME}",
        f"-contact={_HOME}",
    )


def faults(path: Path) -> list[str]:
    """What keeps the report from showing success in every profile."""
    if not path.exists():
        return [f"the suite wrote no report to {path}"]
    profiles = {each["name"]: each for each in yaml.safe_load(path.read_text())["profiles"] or ()}
    missing = [f"the report lacks the profile {name}" for name in PROFILES if name not in profiles]
    return missing + [
        f"the report has '{profile[level]['result']}' for the {level} tests of {name}"
        for name, profile in profiles.items()
        for level in ("core", "extended")
        if level in profile and profile[level]["result"] != "success"
    ]


def keep(path: Path, folder: Path) -> Path:
    """Copy the report into the folder, under the name that upstream asks for."""
    report = yaml.safe_load(path.read_text())
    name = f"{report['gatewayAPIChannel']}-{report['implementation']['version']}-{report['mode']}-report.yaml"
    folder.mkdir(exist_ok=True)
    return shutil.copyfile(path, folder / name)
