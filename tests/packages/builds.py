"""Run `make dist` on a copy of the work tree."""

import shutil
import subprocess
import sys

from tests.sandbox import REPOSITORY

_SOURCES = "Makefile pyproject.toml README.md LICENSE boothook datasource image-builder packaging"
_COMMIT = (
    "git init -q && git add . && "
    "GIT_COMMITTER_DATE=2026-01-01T00:00:00Z "
    "git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy"
)


def copy_sources(folder, umask=0o022):
    """The files get new times, and the modes that a clone under this umask would give them."""
    (folder / "tests").mkdir(parents=True)
    shutil.copy(REPOSITORY / "tests/prepare.sh", folder / "tests")
    subprocess.run(["cp", "-R", *_SOURCES.split(), folder], cwd=REPOSITORY, umask=umask, check=True)
    subprocess.run(_COMMIT, shell=True, cwd=folder, check=True)
    return folder


def make_dist(sources, *variables, umask=0o022):
    command = ["make", "-o", ".venv/build", "dist", f"BIN={sys.prefix}/bin", *variables]
    subprocess.run(command, cwd=sources, umask=umask, check=True)
    return sources / "dist"


def only(folder, pattern):
    (path,) = folder.glob(pattern)
    return path
