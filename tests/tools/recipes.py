"""The docs' recipes for each tool, and what must be true of a node that boots from one."""

import json
import os
import re
import subprocess
import sys

from tests.iam import evaluator
from tests.sandbox import REPOSITORY, samples
from tests.support.checks import assert_clean
from tests.support.guests import with_commands
from tests.support.pages import blocks_in

API_KEY = "the-agent's-key"  # not the canary, because the recipes copy it to disk

# What the tests give for the Terraform recipes' variables.
VARIABLES = {
    "ami_id": "ami-0123456789abcdef0",
    "node_role_name": "node",
    "node_profile_name": "node",
    "join_token": samples.CANARY,
    "db_secret": "prod/db",
    "subnet_ids": ["subnet-0123456789abcdef0"],
    "cluster_name": "demo",
    "cluster_endpoint": "https://demo.example",
    "cluster_ca": "Y2VydGlmaWNhdGU=",
    "cluster_service_cidr": "172.20.0.0/16",
    "kubernetes_version": "1.33",
}


def values_for(recipe):
    """Return a value for each Terraform variable that the recipe uses."""
    return {name: VARIABLES[name] for name in re.findall(r"\bvar\.(\w+)", recipe)}


def declare_variables(recipe):
    return "".join(f'variable "{name}" {{}}\n' for name in values_for(recipe))


def blocks(title, language, page):
    """Return the code blocks of one section of a page."""
    text = (REPOSITORY / "docs" / page).read_text(encoding="utf-8")
    section = re.split(r"\n##+ ", re.split(rf"\n##+ {title}\n", text)[1])[0]
    return blocks_in(section, language)


def store_api_key(aws):
    return aws.put_text("secretsmanager", "prod/agent", json.dumps({"api_key": API_KEY}))


def publish_in(folder, aws):
    """Run the Karpenter recipe, which leaves stub, policy.json and patch.yaml in the folder."""
    run_in(folder, aws, *blocks("Karpenter on your own AMI", "sh", "kubernetes.md"))


def for_a_stock_image(title, language, page, folder, aws):
    """Make the user-data and policy that recipes for a stock image start from. Returns a recipe."""
    store_api_key(aws)
    run_in(folder, aws, *blocks("Launch a stock image", "sh", "launching.md"))
    (recipe,) = blocks(title, language, page)
    return recipe


def run_in(folder, aws, commands):
    """Run shell commands, in which `ec2secrets` is this checkout's and calls the stand-in."""
    script = f'ec2secrets() {{ "{sys.executable}" -m ec2secrets "$@"; }}\n{commands}'
    environment = {"AWS_ENDPOINT_URL": aws.url, "PYTHONPATH": str(REPOSITORY / "datasource")}
    subprocess.run(["sh", "-ec", script], cwd=folder, env=os.environ | environment, check=True)


def boot(launch, user_data, policies, check=assert_clean, stock=False):
    """Boot cleanly, under policies that allow the node's reads and no more. Returns the machine."""
    machine = launch(user_data, stock=True) if stock else with_commands(launch(user_data))
    result = machine.boot()
    check(result)
    assert result.report["state"] == "delivered"

    made = evaluator.node_requests(machine.cloud.aws)
    assert {asked.action for asked in made} == {"secretsmanager:GetSecretValue"}
    deletions = [asked._replace(action="secretsmanager:DeleteSecret") for asked in made]
    evaluator.assert_least(list(policies), made, also_denied=deletions)
    return machine


def boot_both_images(launch, user_data, policies, check=assert_clean):
    """Boot user-data that has the loader on a stock image, and on one with the datasource."""
    return [boot(launch, user_data, policies, check, stock) for stock in (True, False)]
