"""Builds isoline's image from the Dockerfile, on a locally made base and with no registry."""

import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from testcluster import programs
from testcluster.cache import cached, locked
from testcluster.commands import CHECKOUT, announce, run

VERSION = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
IMAGE = f"docker.io/library/isoline:{VERSION}"

_BASE_IMAGE = "localhost/python-base"
_BASE_RELEASE = "bookworm"
_BASE_PYTHON = "3.11"
_BASE_PACKAGES = "ca-certificates,iptables,libstdc++6,python-is-python3,python3-pip,python3-venv"


def build_image(archive: Path, checkout: Path = CHECKOUT, image: str = IMAGE) -> None:
    # The storage keeps each step's layer, so a source change does not install dependencies again.
    buildah = _buildah(cached("python-base", (_BASE_RELEASE, _BASE_PACKAGES), _make_base))
    wheels = _wheels(checkout)
    announce(f"Building {image}")
    with locked("build"), tempfile.TemporaryDirectory() as scratch:
        context = Path(scratch, "context")
        shutil.copytree(checkout, context, ignore=shutil.ignore_patterns(".*cache*", ".git", ".venv"))
        shutil.copytree(wheels, context / "wheels", dirs_exist_ok=True)
        options = ("--isolation=chroot", "--pull-never", "--layers", f"--build-arg=BASE={_BASE_IMAGE}")
        # Without a network, a dependency that is missing from wheels/ fails the build at once.
        run("unshare", "--net", *buildah, "build", *options, f"--tag={image}", context)
        run(*buildah, "push", image, f"docker-archive:{archive}:{image}")


def _buildah(storage: Path) -> tuple[str, ...]:
    # In a mount namespace of its own, an interrupted build leaves no mount behind.
    return ("unshare", "--mount", "buildah", f"--root={storage}/root", f"--runroot={storage}/run")


def _make_base(storage: Path) -> None:
    """Stands in for the official Python image: Debian with a `python` whose pip may install."""
    root = storage / "root.tar"
    run(
        "unshare",
        "--mount",
        "mmdebstrap",
        "--variant=essential",
        f"--include={_BASE_PACKAGES}",
        '--customize-hook=rm "$1"/usr/lib/python3*/EXTERNALLY-MANAGED',
        _BASE_RELEASE,
        root,
        programs.debian_source(_BASE_RELEASE),
    )
    buildah = _buildah(storage)
    container = run(*buildah, "from", "scratch").strip()
    run(*buildah, "add", container, root, "/")
    run(*buildah, "config", f"--env=PATH=/usr/local/bin:{programs.SYSTEM_PATH}", container)
    run(*buildah, "commit", "--rm", container, _BASE_IMAGE)
    root.unlink()


def _wheels(checkout: Path) -> Path:
    project = tomllib.loads((checkout / "pyproject.toml").read_text())
    requirements = [*project["project"]["dependencies"], *project["build-system"]["requires"]]
    constraints = checkout / "constraints.txt"

    def download(folder: Path) -> None:
        options = (f"--python-version={_BASE_PYTHON}", "--only-binary=:all:", f"--constraint={constraints}")
        run(sys.executable, "-m", "pip", "download", *options, f"--dest={folder}", *requirements)

    return cached("wheels", (requirements, constraints.read_text(), _BASE_PYTHON), download)
