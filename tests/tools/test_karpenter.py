import json

import yaml

import ec2secrets
from tests.tools import karpenter, recipes


def test_a_node_class_with_a_reference(launch, aws):
    (manifest,) = recipes.blocks("Karpenter on your own AMI", "yaml", "kubernetes.md")
    user_data = yaml.safe_load(manifest)["spec"]["userData"]
    recipes.store_api_key(aws)
    policy = json.loads(ec2secrets.inspect(user_data).iam_policy)
    machine = recipes.boot(launch, karpenter.rewritten(user_data), [policy])
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_a_stub_with_a_public_script_that_is_not_ascii(launch, aws, tmp_path):
    recipes.publish_in(tmp_path, aws)
    user_data = yaml.safe_load((tmp_path / "patch.yaml").read_bytes())["spec"]["userData"]
    policy = json.loads((tmp_path / "policy.json").read_text())
    machine = recipes.boot(launch, karpenter.rewritten(user_data), [policy])
    assert machine.read("/etc/motd") == "Managed by Karpenter — do not edit\n"
    assert machine.read("/etc/join-token") == "example\n"


def test_a_stock_image(launch, aws, tmp_path):
    recipe = recipes.for_a_stock_image("Karpenter", "sh", "kubernetes.md", tmp_path, aws)
    recipes.run_in(tmp_path, aws, recipe)
    user_data = yaml.safe_load((tmp_path / "patch.yaml").read_bytes())["spec"]["userData"]
    policies = [json.loads((tmp_path / "policy.json").read_text())]
    check = karpenter.assert_only_warns_of_the_node_config
    machine = recipes.boot(launch, karpenter.rewritten(user_data), policies, check, stock=True)
    assert machine.read("/etc/api-key") == recipes.API_KEY


def test_a_stock_image_with_text_that_is_not_ascii(launch, aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    recipes.store_api_key(aws)
    config = "#cloud-config\nwrite_files: [{path: /etc/motd, content: café}]\n"
    script = "#!/bin/sh\n# ec2secrets-file a secret=prod/agent key=api_key\nec2secrets place a /é\n"
    made = ec2secrets.loader([config, script])
    assert made == ec2secrets.loader([config, script])
    assert ec2secrets.inspect(made.user_data).warnings == ()
    machine = launch(karpenter.rewritten(made.user_data), stock=True)
    assert machine.boot().report["state"] == "delivered"
    assert (machine.read("/etc/motd"), machine.read("/é")) == ("café", recipes.API_KEY)
