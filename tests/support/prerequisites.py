"""Programs that the tests fetch or build, and that a machine with only Python cannot have."""

import os

import pytest

from testcluster.commands import ClusterError


def needs_folder(folder):
    """A mark for tests of files that are kept beside the repository. In CI they fail without them."""
    return pytest.mark.skipif(not (folder.is_dir() or os.environ.get("CI")), reason=f"{folder} is absent")


def fetched(prepare):
    """The path that `prepare` gives. If it cannot, the test is skipped; in CI it fails."""
    try:
        return prepare()
    except ClusterError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(error.message)
