"""Contour's own CRDs and examples, which are kept beside the repository."""

from pathlib import Path

from tests.support.prerequisites import needs_folder

UPSTREAM = Path(__file__).resolve().parents[3] / "shared/upstream/contour"

needs_upstream = needs_folder(UPSTREAM)
