"""The release that an upgrade is tested from, taken from the repository's history."""

from pathlib import Path

from testcluster.cache import cached
from testcluster.commands import CHECKOUT, run

COMMIT = "fcaa2e6"
IMAGE = f"docker.io/library/isoline:{COMMIT}"


def checkout() -> Path:
    def extract(folder: Path) -> None:
        archive = folder / "source.tar"
        run("git", "archive", f"--output={archive}", COMMIT, cwd=CHECKOUT)
        run("tar", "--extract", f"--file={archive}", cwd=folder)
        archive.unlink()

    return cached("last-release", COMMIT, extract)
