"""Older launch template versions keep booting, after changes of the content and of the module."""

import base64
import re

import boto3
import pytest

from ec2secrets.errors import Failure
from ec2secrets.publishing import archive, inventory
from ec2secrets.publishing.account import Account
from tests.iam.evaluator import assert_least, node_requests
from tests.sandbox import REPOSITORY, imds, released
from tests.sandbox.node import Node, stub_in
from tests.sandbox.samples import JOINED, script
from tests.support.checks import assert_clean
from tests.support.terraform import copy_modules

# The template's last two settings make Terraform create before it destroys, all through the module.
STACK = """
variable "content" { sensitive = true }
variable "chunks" {}
variable "name" { default = "team" }
module "node" {
  source      = "../terraform"
  stock_image = true
  content     = var.content
  chunks      = var.chunks
  name        = var.name
}
resource "aws_launch_template" "node" {
  user_data  = module.node.user_data
  depends_on = [module.node]
  lifecycle { create_before_destroy = true }
}
output "iam_policy" { value = module.node.iam_policy }
"""
ADDED_FILE = "/run/ec2secrets-code/ec2secrets/added.py"


def template_versions(aws):
    """Return the user-data of each version of the only launch template, oldest first."""
    ec2 = boto3.client("ec2", endpoint_url=aws.url)
    (template,) = ec2.describe_launch_templates()["LaunchTemplates"]
    found = ec2.describe_launch_template_versions(LaunchTemplateId=template["LaunchTemplateId"])
    versions = sorted(found["LaunchTemplateVersions"], key=lambda each: each["VersionNumber"])
    return [base64.b64decode(each["LaunchTemplateData"]["UserData"]) for each in versions]


def change(project, word, **variables):
    project.set(content=script(word).decode(), **variables)


def test_from_0_4_0_through_changes_to_a_new_name(tofu, launch, cloud, aws, tmp_path):
    copy_modules(released.tree("0.4.0"), tmp_path)
    project = tofu("project", STACK)
    change(project, "first", chunks=2)
    project.apply()
    shown = move_from_0_4_0(project, aws, tmp_path)
    names = aws.names(with_code=True)

    # The content and the module's code both change, and the first try stops halfway.
    (tmp_path / "datasource/ec2secrets/added.py").write_text("# more\n")
    change(project, "second", chunks=2)
    shown += apply_only_the_first_chunks(project, aws)
    (_, first) = template_versions(aws)
    assert boot(launch, first, stock=True).read(JOINED) == "first\n"
    shown += project.apply()
    assert aws.names(with_code=True) == names

    change(project, "third", chunks=3)
    shown += project.apply()
    check_that_another_compressor_changes_nothing(project, tmp_path)
    check_the_list(aws, chunks=[3, 5])

    (_, first, second, third) = template_versions(aws)
    for word, user_data in {"first": first, "second": second, "third": third}.items():
        assert boot(launch, user_data).read(JOINED) == f"{word}\n"
        machine = boot(launch, user_data, stock=True)
        assert machine.read(JOINED) == f"{word}\n"
        assert machine.read(ADDED_FILE) == ("" if word == "first" else "# more\n")
    assert boot(launch, third, package=released.package("0.4.0")).read(JOINED) == "third\n"
    check_the_policy(project.output("iam_policy"), aws)
    check_that_a_stub_names_only_its_own_versions([first, second, third])

    change(project, "third", chunks=3, name="other")
    shown += project.apply()
    assert [name.split("/")[0] for name in aws.names()] == ["other"] * 3
    with pytest.raises(Failure) as refusal:
        Node(aws, cloud.imds, tmp_path).deliver(second, deadline_seconds=1)
    assert refusal.value.code == "not-found"
    machine.assert_no_leak(shown)


def boot(launch, user_data, **options):
    machine = launch(user_data, **options)
    assert_clean(machine.boot())
    return machine


def move_from_0_4_0(project, aws, tmp_path):
    """New secrets are filled, then the launch template changes, and then the old secrets go."""
    old_names = aws.names(with_code=True)
    copy_modules(REPOSITORY, tmp_path)
    project.run("get")
    aws.calls.clear()
    aws.code_calls.clear()
    shown = project.apply()

    steps = {
        "stored": r"\S+aws_secretsmanager_secret\S+: Creation complete",
        "template": r"aws_launch_template\.node: Modif",
        "deleted": r"\S+aws_secretsmanager_secret\..*: Destroying",
    }
    order = [step for line in shown.splitlines() for step in steps if re.match(steps[step], line)]
    assert set(order) == set(steps)
    assert order == sorted(order, key=list(steps).index)

    new_names = aws.names(with_code=True)
    assert set(new_names).isdisjoint(old_names)
    writes = [call for call in aws.calls + aws.code_calls if call.operation == "PutSecretValue"]
    assert sorted(name_in(call.name) for call in writes) == new_names
    return shown


def name_in(arn):
    return re.fullmatch(r"arn:.*:secret:(.*)-\w{6}", arn)[1]


def apply_only_the_first_chunks(project, aws):
    def refuse_the_others(call):
        is_refused = call.operation == "PutSecretValue" and not name_in(call.name).endswith("-0")
        return "AccessDeniedException" if is_refused else None

    aws.fault = aws.code_fault = refuse_the_others
    shown = project.apply(status=1)
    aws.fault = aws.code_fault = lambda call: None
    assert "AccessDeniedException" in shown
    assert len(re.findall(r"secret_version\.\w+\[0\]: Creation complete", shown)) == 2
    return shown.replace(imds.SESSION_TOKEN, "")  # which the stand-in quotes in each refusal


def check_that_another_compressor_changes_nothing(project, tmp_path):
    paths = ["terraform/kept_versions.tf", "terraform/modules/user-data/loader/main.tf"]
    texts = {tmp_path / path: (tmp_path / path).read_text() for path in paths}
    for path, text in texts.items():
        assert "base64gzip(" in text
        path.write_text(text.replace("base64gzip(", "base64encode("))
    project.assert_no_change()
    for path, text in texts.items():
        path.write_text(text)


def check_the_list(aws, chunks):
    payloads = inventory.payloads(Account(archive.STORE, "us-east-1", None, aws.url, None))
    listed = [(len(payload.chunks), payload.use, payload.absent) for payload in payloads]
    assert sorted(listed) == [(count, "kept", ()) for count in chunks]


def check_the_policy(policy, aws):
    """The newest policy allows the reads of every version, and no way to find an older one."""
    reads = list(dict.fromkeys(node_requests(aws)))
    of_the_payload = [asked for asked in reads if ":secret:team/" in asked.resource]
    assert len(of_the_payload) == 3

    by_label = {"secretsmanager:VersionStage": "AWSPREVIOUS"}
    by_id = {"secretsmanager:VersionId": "terraform-20270102045642045800000004"}
    allowed, denied = [], []
    for asked in of_the_payload:
        allowed += [asked._replace(context=by_id), asked._replace(context=by_id | by_label)]
        denied.append(asked._replace(context=by_label))
        for action in ("ListSecretVersionIds", "DescribeSecret"):
            denied.append(asked._replace(action=f"secretsmanager:{action}"))
    assert_least(policy, reads, allowed, denied)


def check_that_a_stub_names_only_its_own_versions(stubs):
    """Even the code's ids are new, since an old one would show when an old payload was stored."""
    for stub in stubs:
        version_ids = re.findall(r"terraform-\w{26}", stub.decode())
        assert set(stub_in(stub).pointer.version_ids) < set(version_ids)
        for version_id in version_ids:
            assert [other for other in stubs if version_id.encode() in other] == [stub]
