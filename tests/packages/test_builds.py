"""The built files, before anything installs them."""

import ast
import os
import subprocess
import sys

import pytest

from ec2secrets import __version__
from tests.packages.builds import copy_sources, make_dist, only
from tests.sandbox import REPOSITORY
from tests.sandbox.machine import PACKAGE

NAMES = [
    f"ec2secrets-{__version__}-py3-none-any.whl",
    f"ec2secrets_{__version__}_all.deb",
    f"ec2secrets-{__version__}-1.noarch.rpm",
]
# For each library that the code imports: what the deb depends on, and what the rpm requires.
LIBRARIES = {
    "botocore": ("python3-botocore (>= 1.20)", "python3-botocore >= 1.20"),
    "cloudinit": ("cloud-init (>= 20.4) | cloud-init-base", "cloud-init >= 20.4"),
    "jinja2": ("python3-jinja2", "python3-jinja2"),
    "jsonpatch": ("python3-jsonpatch", "python3-jsonpatch"),
    "urllib3": ("python3-urllib3 (>= 1.25.10)", "python3-urllib3 >= 1.25.10"),
    "yaml": ("python3-yaml", "python3-pyyaml"),
}


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_another_folder_umask_time_and_zone_give_the_same_bytes(dist, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    sources = copy_sources(tmp_path / "somewhere else", umask=0o077)
    again = make_dist(sources, umask=0o077)
    assert (again / "SHA256SUMS").read_text() == (dist / "SHA256SUMS").read_text()


def test_the_checksums_cover_each_package(dist):
    checked = output("sha256sum", "--check", "SHA256SUMS", cwd=dist, env={"PATH": os.defpath})
    assert checked.splitlines() == [f"{name}: OK" for name in NAMES]


def test_lintian_finds_no_error_that_is_not_explained(dist):
    assert "E: " not in output("lintian", "--fail-on=error", only(dist, "*.deb"))


def test_rpmlint_finds_no_error_that_is_not_explained(dist):
    config = REPOSITORY / "packaging/rpm/rpmlint.toml"
    assert " 0 errors" in output("rpmlint", "--config", config, only(dist, "*.rpm"))


@pytest.mark.parametrize(
    ("tag", "value"),
    [
        ("PAYLOADCOMPRESSOR", "gzip"),
        pytest.param("FILEDIGESTALGO", "8", id="the files' digests are SHA-256"),
        pytest.param("PAYLOADDIGESTALGO", "8", id="the payload's digest is SHA-256"),
    ],
)
def test_the_rpm_suits_every_rpm_and_fips(dist, tag, value):
    assert output("rpm", "-qp", "--queryformat", f"%{{{tag}}}", only(dist, "*.rpm")) == value


def imported_libraries():
    modules = set()
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            if isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {name.split(".")[0] for name in modules} - {"ec2secrets", *sys.stdlib_module_names}


def test_each_package_names_what_the_code_imports(dist):
    assert imported_libraries() == set(LIBRARIES)
    for_deb, for_rpm = zip(*LIBRARIES.values())
    depends = output("dpkg-deb", "--field", only(dist, "*.deb"), "Depends").split(",")
    assert {"python3 (>= 3.9)", *for_deb} <= {name.strip() for name in depends}
    requires = output("rpm", "-qp", "--requires", only(dist, "*.rpm")).splitlines()
    assert {"python(abi) = 3.9", *for_rpm} <= set(requires)


def test_each_package_has_the_licence(dist):
    in_rpm = output("rpm", "-qp", "--licensefiles", only(dist, "*.rpm"))
    assert in_rpm == "/usr/share/licenses/ec2secrets/LICENSE\n"
    assert "/doc/ec2secrets/copyright" in output("dpkg-deb", "--contents", only(dist, "*.deb"))


def test_each_package_has_a_manual_page_and_completions(dist, tmp_path):
    in_rpm = output("rpm", "-qp", "--list", only(dist, "*.rpm"))
    for name in ("man1/ec2secrets.1.gz", "completions/ec2secrets", "site-functions/_ec2secrets"):
        assert name in in_rpm
    output("dpkg-deb", "--extract", only(dist, "*.deb"), tmp_path)
    shared = tmp_path / "usr/share"
    page = output("man", "--local-file", shared / "man/man1/ec2secrets.1.gz")
    assert ("ec2secrets sweep --older-than 24h" in page, "--instance-profile" in page) == (
        True,
        True,
    )

    typed = "COMP_WORDS=(ec2secrets publish --lo); COMP_CWORD=2"
    completer = "$(complete -p ec2secrets | awk '{print $(NF-1)}')"
    script = (
        f'. bash-completion/completions/ec2secrets; {typed}; {completer}; echo "${{COMPREPLY[@]}}"'
    )
    assert output("bash", "-c", script, cwd=shared) == "--loader\n"
    output("zsh", "-n", shared / "zsh/vendor-completions/_ec2secrets")
    assert "--loader" in (shared / "zsh/vendor-completions/_ec2secrets").read_text()


@pytest.mark.parametrize("target", ["dist", "wheel", "role"])
def test_a_folder_with_a_space_is_refused_before_anything_is_removed(tmp_path, target):
    neighbour = tmp_path / "my"
    neighbour.write_text("kept")
    command = ["make", "-o", ".venv/build", target, f"DIST={tmp_path}/my dist"]
    sources = copy_sources(tmp_path / "sources")
    done = subprocess.run(command, cwd=sources, capture_output=True, text=True)
    assert done.returncode == 2
    assert "DIST must be one path, with no spaces" in done.stderr
    assert neighbour.read_text() == "kept"
