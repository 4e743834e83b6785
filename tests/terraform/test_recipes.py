"""The Terraform recipes of docs/tools.md, and the outputs that other tools take."""

import base64
import json
import re
from pathlib import Path

import boto3
import pytest

from tests.sandbox import samples
from tests.sandbox.node import received
from tests.sandbox.samples import JOINED, script
from tests.tools import karpenter, recipes

VALUES = {
    "ami_id": "ami-0123456789abcdef0",
    "node_role_name": "node",
    "join_token": samples.CANARY,
    "subnet_ids": ["subnet-0123456789abcdef0"],
    "cluster_name": "demo",
    "cluster_endpoint": "https://demo.example",
    "cluster_ca": "Y2VydGlmaWNhdGU=",
    "cluster_service_cidr": "172.20.0.0/16",
}
WRAPPED_BOTH_WAYS = """
variable "content" { sensitive = true }
variable "public" {}
data "cloudinit_config" "inner" {
  gzip          = false
  base64_encode = false
  part { content = var.content }
}
module "secret" {
  source       = "../terraform"
  content      = data.cloudinit_config.inner.rendered
  public_parts = [var.public]
}
data "cloudinit_config" "outer" {
  part {
    content_type = module.secret.part.content_type
    content      = module.secret.part.content
  }
}
output "secret" { value = module.secret }
output "outer" { value = data.cloudinit_config.outer.rendered }
"""


@pytest.fixture
def iam(aws):
    client = boto3.client("iam", endpoint_url=aws.url)
    client.create_role(RoleName="node", AssumeRolePolicyDocument="{}")
    return client


def apply(tofu, aws, recipe):
    """Returns the user-data of the recipe's launch template."""
    recipes.store_api_key(aws)
    names = set(re.findall(r"\bvar\.(\w+)", recipe))
    project = tofu("project", recipe + "".join(f'variable "{name}" {{}}\n' for name in names))
    project.set(**{name: VALUES[name] for name in names})
    shown = project.apply()
    assert "Warning" not in shown
    assert samples.CANARY not in shown

    ec2 = boto3.client("ec2", endpoint_url=aws.url)
    (template,) = ec2.describe_launch_templates()["LaunchTemplates"]
    versions = ec2.describe_launch_template_versions(LaunchTemplateId=template["LaunchTemplateId"])
    return base64.b64decode(versions["LaunchTemplateVersions"][0]["LaunchTemplateData"]["UserData"])


def policies(iam):
    for name in iam.list_role_policies(RoleName="node")["PolicyNames"]:
        yield iam.get_role_policy(RoleName="node", PolicyName=name)["PolicyDocument"]
    for policy in iam.list_attached_role_policies(RoleName="node")["AttachedPolicies"]:
        version = iam.get_policy_version(PolicyArn=policy["PolicyArn"], VersionId="v1")
        yield version["PolicyVersion"]["Document"]


def with_the_imitation(recipe):
    imitation = Path(__file__).with_name("node_group")
    return re.sub(r'"terraform-aws-modules/.*\n *version.*', f'"{imitation}"', recipe)


@pytest.mark.parametrize("title", ["Terraform", "terraform-aws-eks"])
def test_a_stock_image(tofu, launch, aws, iam, tmp_path, title):
    (folder := tmp_path / "project").mkdir()
    recipe = recipes.for_a_stock_image(title, "hcl", folder, aws)
    user_data = apply(tofu, aws, with_the_imitation(recipe))
    machine = recipes.boot(launch, user_data, policies(iam), stock=True)
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_references_alone(tofu, launch, aws, iam):
    (recipe,) = recipes.blocks("Terraform", "hcl")
    machine = recipes.boot(launch, apply(tofu, aws, recipe), policies(iam))
    assert machine.read("/etc/api-key") == recipes.API_KEY
    assert aws.names() == ["prod/agent"]


def test_cloudinit_config(tofu, launch, aws, iam):
    (recipe,) = recipes.blocks("cloudinit_config", "hcl")
    machine = recipes.boot(launch, apply(tofu, aws, recipe), policies(iam))
    assert machine.read("/etc/api-key") == recipes.API_KEY
    assert machine.read("/etc/join-token") == samples.CANARY + "\n"
    assert machine.read("/etc/motd") == "Managed by Terraform\n"


def test_terraform_aws_eks(tofu, launch, aws, iam):
    (recipe,) = recipes.blocks("terraform-aws-eks", "hcl")
    user_data = apply(tofu, aws, with_the_imitation(recipe))
    kinds = [part.kind for part in received(user_data)]
    assert kinds == ["text/cloud-boothook", "application/node.eks.aws"]
    machine = recipes.boot(launch, user_data, policies(iam))
    assert machine.read("/etc/api-key") == recipes.API_KEY
    assert machine.read("/etc/join-token") == samples.CANARY + "\n"


def test_a_public_script_that_is_not_ascii_survives_wrappers(tofu, launch):
    project = tofu("project", WRAPPED_BOTH_WAYS)
    project.set(content=script("secret").decode(), public=f"#!/bin/sh\necho café — >>{JOINED}\n")
    project.apply()
    outputs = project.output("secret")
    wrapped = {
        "Karpenter": karpenter.rewritten(outputs["stub"]),
        "cloudinit_config": base64.b64decode(project.output("outer")),
    }
    for wrapper, user_data in wrapped.items():
        machine = recipes.boot(launch, user_data, [json.loads(outputs["iam_policy"])])
        assert machine.read(JOINED) == "café —\nsecret\n", wrapper
