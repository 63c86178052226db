"""Diagnostics in the forms that code review tools show beside the lines."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from isoline.local.output.diagnostics import Diagnostic
from isoline.local.output.terminal import printable


def github_annotation(diagnostic: Diagnostic) -> str:
    """A workflow command of GitHub Actions."""
    properties = {"title": diagnostic.object or "isoline"}
    if path := _path(diagnostic):
        properties = {"file": path.as_posix(), "line": str(diagnostic.line)} | properties
    listed = ",".join(
        f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{diagnostic.severity} {listed}::{_escaped(diagnostic.text)}"


def sarif(diagnostics: Sequence[Diagnostic]) -> dict[str, Any]:
    """A SARIF 2.1.0 log. Its rules are the kinds of the objects, which is what a reader can filter by."""
    from importlib.metadata import version

    results = list(map(_result, diagnostics))
    rules = [
        {"id": name, "shortDescription": {"text": f"Problem in a {name}"}}
        for name in sorted({each["ruleId"] for each in results})
    ]
    driver = {"name": "isoline", "version": version("isoline"), "rules": rules}
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    }


def _result(diagnostic: Diagnostic) -> dict[str, Any]:
    location: dict[str, Any] = {}
    if path := _path(diagnostic):
        uri = path.as_uri() if path.is_absolute() else quote(path.as_posix(), errors="surrogateescape")
        region = {"startLine": diagnostic.line}
        location["physicalLocation"] = {"artifactLocation": {"uri": uri}, "region": region}
    if diagnostic.object:
        location["logicalLocations"] = [{"fullyQualifiedName": diagnostic.object}]
    # Brackets would start a link, and braces a placeholder.
    text = diagnostic.text.translate({ord("["): "\\[", ord("]"): "\\]", ord("{"): "{{", ord("}"): "}}"})
    return {
        "ruleId": diagnostic.object.partition("/")[0] if diagnostic.object else "file",
        "level": diagnostic.severity,
        "message": {"text": text},
        "locations": [location] if location else [],
    }


def _path(diagnostic: Diagnostic) -> Path | None:
    """From the working folder, which these tools take for the top of the repository."""
    if diagnostic.file.startswith("<") and diagnostic.file.endswith(">"):
        return None
    path = Path(diagnostic.file)
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25")
