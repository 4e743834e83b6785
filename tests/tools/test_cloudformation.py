import subprocess
import sys
from pathlib import Path

from cfnlint.decode import cfn_yaml

from tests.tools import cloudformation, recipes

(TEMPLATE,) = recipes.blocks("CloudFormation", "yaml")


def test_cfn_lint_finds_nothing(cloud, tmp_path):
    (tmp_path / "template.yaml").write_text(TEMPLATE)
    command = [Path(sys.executable).with_name("cfn-lint"), "template.yaml"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_a_template_with_a_reference(launch, aws):
    template = cfn_yaml.loads(TEMPLATE)
    arn = recipes.store_api_key(aws)
    user_data = cloudformation.user_data(template, SecretArn=arn)
    machine = recipes.boot(launch, user_data, cloudformation.policies(template, SecretArn=arn))
    assert machine.read("/etc/api-key") == recipes.API_KEY
