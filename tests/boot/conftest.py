import shutil
import subprocess
import sys

import pytest

from tests.sandbox import REPOSITORY


@pytest.fixture
def checkout(tmp_path):
    """A repository with the work tree's files in one commit, so that builds leave nothing here."""
    copy = tmp_path / "checkout"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "build", "dist", "*.egg-info")
    shutil.copytree(REPOSITORY, copy, symlinks=True, ignore=unwanted)
    commit = (
        "git -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false commit -qm copy"
    )
    subprocess.run(f"git init -q && git add . && {commit}", shell=True, cwd=copy, check=True)
    return copy


@pytest.fixture
def dist(checkout, tmp_path):
    """What `make dist` builds, with the checkout gone."""
    settings = [f"BIN={sys.prefix}/bin", f"DIST={tmp_path}/dist"]
    subprocess.run(["make", "-o", ".venv/build", "dist", *settings], cwd=checkout, check=True)
    shutil.rmtree(checkout)
    return tmp_path / "dist"
