import json
import os
import shutil
import subprocess

import pytest

from tests.sandbox import REPOSITORY

TOOLS = REPOSITORY / ".tools"
SERVICES = ("autoscaling", "ec2", "eks", "iam", "kms", "secretsmanager", "ssm", "sts")


class Tofu:
    """OpenTofu, in a copy of the module, inside the sealed namespace, against moto."""

    def __init__(self, folder, url):
        self.folder = folder
        provider = {
            "region": "us-east-1",
            "access_key": "AKIAOPERATOR",
            "secret_key": "unused",
            "skip_metadata_api_check": True,
            "skip_credentials_validation": True,
            "skip_requesting_account_id": True,
            "endpoints": dict.fromkeys(SERVICES, url),
        }
        if url:
            (folder / "provider.tf.json").write_text(json.dumps({"provider": {"aws": provider}}))
        # conda-forge files the provider under Terraform's registry, and OpenTofu looks in its own.
        mirror, plugins = folder / "mirror", TOOLS / "plugins/registry.terraform.io"
        shutil.copytree(plugins, mirror / "registry.opentofu.org", copy_function=os.symlink)
        self.run("init", f"-plugin-dir={mirror}")

    def set(self, **variables):
        text = json.dumps(variables, ensure_ascii=False)
        (self.folder / "terraform.tfvars.json").write_text(text, encoding="utf-8")

    def run(self, command, *arguments, status=0):
        done = subprocess.run(
            [TOOLS / "bin/tofu", command, "-no-color", *arguments],
            cwd=self.folder,
            env={**os.environ, "TF_CLI_CONFIG_FILE": os.devnull, "TF_INPUT": "0"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def apply(self, **options):
        return self.run("apply", "-auto-approve", **options)

    def output(self, name):
        return json.loads(self.run("output", "-json"))[name]["value"]


@pytest.fixture
def tofu(aws, tmp_path):
    for name in ("terraform", "boothook"):
        shutil.copytree(REPOSITORY / name, tmp_path / name, ignore=shutil.ignore_patterns(".*"))

    def start(folder, configuration=None, with_aws=True):
        (tmp_path / folder).mkdir(exist_ok=True)
        if configuration:
            (tmp_path / folder / "main.tf").write_text(configuration)
        return Tofu(tmp_path / folder, aws.url if with_aws else None)

    return start
