import subprocess
import sys
from pathlib import Path

from cfnlint.decode import cfn_yaml

from tests.tools import cloudformation, recipes

(TEMPLATE,) = recipes.blocks("CloudFormation on your own AMI", "yaml", "launching.md")


def assert_cfn_lint_finds_nothing(path):
    command = [Path(sys.executable).with_name("cfn-lint"), path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr


def test_the_template_is_valid(cloud, tmp_path):
    (tmp_path / "template.yaml").write_text(TEMPLATE)
    assert_cfn_lint_finds_nothing(tmp_path / "template.yaml")


def test_a_stock_image(launch, aws, tmp_path):
    recipe = recipes.for_a_stock_image("CloudFormation", "sh", "launching.md", tmp_path, aws)
    recipes.run_in(tmp_path, aws, recipe)
    assert_cfn_lint_finds_nothing(tmp_path / "stack.yaml")
    template = cfn_yaml.loads((tmp_path / "stack.yaml").read_text())
    user_data, policies = cloudformation.user_data(template), cloudformation.policies(template)
    machine = recipes.boot(launch, user_data, policies, stock=True)
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_a_template_with_a_reference(launch, aws):
    template = cfn_yaml.loads(TEMPLATE)
    arn = recipes.store_api_key(aws)
    user_data = cloudformation.user_data(template, SecretArn=arn)
    machine = recipes.boot(launch, user_data, cloudformation.policies(template, SecretArn=arn))
    assert machine.read("/etc/api-key") == recipes.API_KEY
