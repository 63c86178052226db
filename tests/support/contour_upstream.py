"""Contour's own CRDs and examples, which are kept beside the repository."""

from pathlib import Path

import pytest

UPSTREAM = Path(__file__).resolve().parents[3] / "shared/upstream/contour"

needs_upstream = pytest.mark.skipif(not UPSTREAM.is_dir(), reason="../shared/upstream/contour is absent")
