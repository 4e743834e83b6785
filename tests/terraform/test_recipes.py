"""The Terraform recipes of docs/terraform.md, on both kinds of image."""

import base64
import json
import re
from pathlib import Path

import pytest
import yaml

from tests.sandbox import samples
from tests.sandbox.node import received
from tests.sandbox.samples import JOINED, script
from tests.support.terraform import launch_user_data, role_policies
from tests.tools import karpenter, recipes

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


def apply(tofu, aws, recipe):
    """Apply a recipe, and return the user-data of its launch template."""
    recipes.store_api_key(aws)
    project = tofu("project", recipe + recipes.declare_variables(recipe))
    project.set(**recipes.values_for(recipe))
    shown = project.apply()
    assert "Warning" not in shown
    assert samples.CANARY not in shown
    return launch_user_data(aws)


def with_the_imitation(recipe):
    """Put our imitation of the EKS node group module in place of the registry's."""
    imitation = Path(__file__).with_name("node_group")
    return re.sub(r'"terraform-aws-modules/.*\n *version.*', f'"{imitation}"', recipe)


def test_secrets_that_already_exist(tofu, launch_with_systemctl, aws, iam):
    (recipe,) = recipes.blocks("Secrets that already exist", "hcl", "terraform.md")
    user_data = apply(tofu, aws, recipe)
    for machine in recipes.boot_both_images(launch_with_systemctl, user_data, role_policies(iam)):
        assert machine.read("/etc/agent/api-key") == recipes.API_KEY
    assert aws.names() == ["prod/agent"]


def test_files_and_services_and_a_declaration_of_ones_own(tofu, launch_with_systemctl, aws):
    (variables,) = recipes.blocks("Files and services", "hcl", "terraform.md")
    (own,) = recipes.blocks("A declaration in your own cloud-config", "hcl", "terraform.md")
    outputs = 'output "both" { value = [module.node, module.own] }\n'
    project = tofu("project", variables + own.replace('"node"', '"own"') + outputs)
    assert "Warning" not in project.apply()
    recipes.store_api_key(aws)

    def read_on_both_images(module, path):
        user_data = base64.b64decode(module["user_data"])
        aws.calls.clear()
        aws.code_calls.clear()
        machines = recipes.boot_both_images(
            launch_with_systemctl, user_data, [module["iam_policy"]]
        )
        return [machine.read(path) for machine in machines]

    first, second = project.output("both")
    for text in read_on_both_images(first, "/etc/agent/config.yaml"):
        assert yaml.safe_load(text) == {"api_key": recipes.API_KEY}
    assert read_on_both_images(second, "/etc/agent/api-key") == [recipes.API_KEY] * 2


def test_secret_user_data(tofu, launch, aws, iam):
    (recipe,) = recipes.blocks("Secret user-data", "hcl", "terraform.md")
    user_data = apply(tofu, aws, recipe)
    for machine in recipes.boot_both_images(launch, user_data, role_policies(iam)):
        assert machine.read("/etc/join-token") == samples.CANARY + "\n"


def test_cloudinit_config(tofu, launch, aws, iam):
    (recipe,) = recipes.blocks("cloudinit_config", "hcl", "terraform.md")
    user_data = apply(tofu, aws, recipe)
    for machine in recipes.boot_both_images(launch, user_data, role_policies(iam)):
        assert machine.read("/etc/api-key") == recipes.API_KEY


def test_terraform_aws_eks(tofu, launch, aws, iam):
    recipe, _ = recipes.blocks("terraform-aws-eks", "hcl", "terraform.md")
    user_data = apply(tofu, aws, with_the_imitation(recipe))
    machine = recipes.boot(launch, user_data, role_policies(iam), stock=True)
    assert machine.read("/etc/api-key") == recipes.API_KEY


@pytest.mark.parametrize("module", ["user-data", "main"])
def test_terraform_aws_eks_with_a_named_image(tofu, launch, aws, iam, module):
    recipe, arguments = recipes.blocks("terraform-aws-eks", "hcl", "terraform.md")
    recipe = recipe.removesuffix("}\n") + arguments + "}\n"
    if module == "main":
        recipe = recipe.replace("/modules/user-data", "").replace("script ", "content ")
    user_data = apply(tofu, aws, with_the_imitation(recipe))
    kinds = [part.kind for part in received(user_data)]
    assert (kinds[0], kinds[-1]) == ("text/part-handler", karpenter.NODE_CONFIG)

    check = karpenter.assert_only_warns_of_the_node_config
    for machine in recipes.boot_both_images(launch, user_data, role_policies(iam), check):
        assert machine.read("/etc/api-key") == recipes.API_KEY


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
