"""`stock_image = true`, in modules/user-data and in the main module."""

import base64
import gzip
import json
import os
import re
import subprocess
import sys

import ec2secrets
from ec2secrets.publishing import archive, inventory, loaders
from ec2secrets.publishing.account import Account
from ec2secrets.stubs import finding
from tests.iam.evaluator import assert_least, node_requests, request
from tests.sandbox import REPOSITORY, released, samples
from tests.support.checks import assert_clean
from tests.support.pages import blocks
from tests.support.terraform import launch_user_data, problems_by_case, role_policies
from tests.tools import recipes

READ = "secretsmanager:GetSecretValue"
PASSWORD = "the database's password"
STACK = r"""
resource "aws_secretsmanager_secret" "db" { name_prefix = "db-" }
resource "aws_secretsmanager_secret_version" "db" {
  secret_id     = aws_secretsmanager_secret.db.arn
  secret_string = jsonencode({ password = "the database's password" })
}
module "node" {
  source      = "../terraform/modules/user-data"
  stock_image = true
  secrets     = { db = { secret = aws_secretsmanager_secret.db.arn, key = "password" } }
  settings    = { deadline_seconds = 30 }
  script      = "#!/bin/sh\nec2secrets place db /etc/db\n"
  tags        = { team = "a" }
}
resource "aws_launch_template" "node" { user_data = module.node.user_data }
output "node" { value = module.node }
"""
IN_IRELAND = r"""
variable "token" { sensitive = true }
module "ireland" {
  source      = "../terraform"
  providers   = { aws = aws.ireland }
  stock_image = true
  secrets = {
    db  = { secret = aws_secretsmanager_secret.db.arn, key = "password" }
    own = { parameter = "arn:aws:ssm:eu-west-1:123456789012:parameter/own", optional = true }
  }
  settings = { failover_region = "us-west-2" }
  content  = "#!/bin/sh\nec2secrets place db /etc/db\numask 077; echo ${var.token} >/etc/token\n"
}
output "ireland" { value = module.ireland }
"""
MISTAKES = r"""
variable "loader" {}
variable "released_loader" {}
module "other_region" {
  source    = "../terraform"
  providers = { aws = aws.ireland }
  content   = "#!/bin/sh\n"
  loader    = var.loader
}
module "same_region" {
  source  = "../terraform"
  content = "#!/bin/sh\n"
  loader  = var.loader
}
module "released" {
  source  = "../terraform"
  content = "#!/bin/sh\n"
  loader  = var.released_loader
}
module "both" {
  source      = "../terraform"
  content     = "#!/bin/sh\n"
  loader      = var.loader
  stock_image = true
}
module "include" {
  source       = "../terraform"
  content      = "#!/bin/sh\n"
  public_parts = ["#include\nfile:///a\n"]
  stock_image  = true
}
module "too_large" {
  source       = "../terraform"
  content      = "#!/bin/sh\n"
  public_parts = [format("#!%10000s", "")]
  stock_image  = true
}
module "one_name_twice" {
  source  = "../terraform"
  content = "#!/bin/sh\n# ec2secrets-file a secret=t\n"
  secrets = { a = { secret = "s" } }
}
"""


def user_data(outputs):
    return base64.b64decode(outputs["user_data"])


def code_of(outputs):
    """Return the pointer to the code that the user-data's loader fetches."""
    return loaders.code_in(user_data(outputs), finding.parts_of(user_data(outputs)))


def stored_code(aws):
    return {name for name in aws.names(with_code=True) if name.startswith("ec2secrets-code/")}


def chunk_names(code):
    return {code.chunk_name(number) for number in range(code.chunks)}


def test_the_first_example_reaches_a_node_with_one_apply(tofu, launch_with_systemctl, aws, iam):
    block = blocks(REPOSITORY / "docs/terraform.md", "hcl")[0]
    aws.put_text("secretsmanager", "prod/agent", json.dumps({"api_key": PASSWORD}))
    project = tofu("project", block + recipes.declare_variables(block), real_init=True)
    project.set(**recipes.values_for(block))
    assert "Warning" not in project.apply()

    user_data = launch_user_data(aws)
    machine = recipes.boot(launch_with_systemctl, user_data, role_policies(iam), stock=True)
    assert machine.read("/etc/agent/api-key") == PASSWORD

    # A new instance gets the newest user-data only if the default version follows each change.
    resources = json.loads((project.folder / "terraform.tfstate").read_text())["resources"]
    (template,) = [each for each in resources if each["type"] == "aws_launch_template"]
    assert template["instances"][0]["attributes"]["update_default_version"] is True


def test_two_regions_two_stacks_and_an_upgrade(tofu, launch, cloud, aws, tmp_path):
    project = tofu("project", STACK + IN_IRELAND)
    project.set(token=samples.CANARY)
    shown = project.apply()
    assert shown.rindex("module.node.module.loader") < shown.index(
        "aws_launch_template.node: Creat"
    )
    assert "Warning" not in project.assert_no_change()
    old = project.output("node")
    check_that_python_builds_the_same(old, aws)
    check_the_main_module_in_ireland(project.output("ireland"), launch, cloud)

    running = launch(user_data(old), stock=True)
    assert_clean(running.boot())
    assert running.read("/etc/db") == PASSWORD
    deletion = request("secretsmanager:DeleteSecret", code_of(old).chunk_name(0))

    neighbour = tofu("neighbour", STACK)
    neighbour.apply()
    neighbours_code = code_of(neighbour.output("node"))
    denied = [deletion, request(READ, neighbours_code.chunk_name(0))]
    assert_least(old["iam_policy"], node_requests(aws), also_denied=denied)

    # The new release has another file. Its checkout has CRLF.
    package = tmp_path / "datasource/ec2secrets"
    (package / "added.py").write_text("# more\n")
    for path in [*package.rglob("*.py"), package / "loading/loader.txt"]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    project.apply()
    new = project.output("node")
    assert code_of(new).sha256 != code_of(old).sha256
    assert stored_code(aws) == chunk_names(code_of(old)) | chunk_names(neighbours_code)
    assert new["iam_policy"] == old["iam_policy"]
    assert "\r" not in new["text"]

    # A running node has its own copy of the old code. A new one can boot from either version.
    aws.code_calls.clear()
    assert_clean(running.boot())
    assert aws.code_calls == []
    for outputs in (old, new):
        machine = recipes.boot(launch, user_data(outputs), [new["iam_policy"]], stock=True)
        assert machine.read("/etc/db") == PASSWORD

    project.run("destroy", "-auto-approve")
    assert stored_code(aws) == chunk_names(neighbours_code)


def check_that_python_builds_the_same(outputs, aws):
    code = code_of(outputs)
    assert outputs["parts"][0]["content"].encode() == loaders.part(code).body
    stored = [aws.get("secretsmanager", code.chunk_name(number)) for number in range(code.chunks)]
    assert gzip.decompress(b"".join(stored)) == archive.text()
    assert max(map(len, stored)) < 60_000, "raise `chunks` in loader/archive.tf before one is full"

    described = aws.admin("secretsmanager", "DescribeSecret", SecretId=code.chunk_name(0))
    assert described["Tags"] == [{"Key": "team", "Value": "a"}]
    account = Account(archive.STORE, "us-east-1", None, aws.url, None)
    listed = [(payload.prefix, payload.use) for payload in inventory.payloads(account)]
    assert listed == [(code.prefix, "kept")]


def check_the_main_module_in_ireland(outputs, launch, cloud):
    assert '"version":3' in outputs["stub"]
    cloud.imds.region = "eu-west-1"
    machine = launch(user_data(outputs), stock=True)
    assert_clean(machine.boot())
    assert machine.read("/etc/db") == PASSWORD
    assert machine.read("/etc/token") == samples.CANARY + "\n"

    made = node_requests(cloud.aws)
    assert len([asked for asked in made if ":us-east-1:" in asked.resource]) == 1  # only db
    in_failover_region = [
        asked._replace(resource=re.sub(r":\w\w-\w+-1:", ":us-west-2:", asked.resource))
        for asked in made
    ]
    allowed = [asked for asked in in_failover_region if asked.action == "ssm:GetParameter"]
    denied = [asked for asked in in_failover_region if asked.action == READ]
    assert_least(outputs["iam_policy"], made, allowed, denied)

    cloud.imds.region = "us-east-1"
    cloud.aws.calls.clear()
    cloud.aws.code_calls.clear()


def loader_of_0_3_0(aws):
    command = [sys.executable, "-m", "ec2secrets", "loader", "--part"]
    environment = {"AWS_ENDPOINT_URL": aws.url, "PYTHONPATH": str(released.package("0.3.0").parent)}
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_mistakes_are_refused_when_planning(tofu, aws):
    expected = {
        "other_region": "loader is for us-east-1, but the provider's region is eu-west-1",
        "both": "stock_image makes its own loader",
        "include": "public_parts[0] is an #include",
        "too_large": "over EC2's limit of 16,384 bytes",
        "one_name_twice": "line 2 of content gives the name a to a second source",
    }
    project = tofu("project", MISTAKES)
    loader = ec2secrets.loader(endpoint_url=aws.url).part
    project.set(loader=loader, released_loader=loader_of_0_3_0(aws))
    _, plan = project.plan_as_json(status=1)
    errors = problems_by_case(plan, [*expected, "same_region", "released"])
    assert {name: errors[name] for name in expected if expected[name] not in errors[name]} == {}
    assert errors["same_region"] == errors["released"] == ""
