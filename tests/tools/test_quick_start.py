"""The commands of docs/quick-start.md, with the real AWS CLI. Each launch boots a guest."""

import os
import subprocess

import pytest
from moto.server import ThreadedMotoServer

from tests.iam import evaluator
from tests.sandbox import REPOSITORY
from tests.sandbox.ec2 import IMAGE, Ec2, boot_as_guest
from tests.tools.recipes import blocks


def follow(title, folder, **environment):
    """Run a section's commands. Returns what they printed."""
    script = 'ec2secrets() { python -m ec2secrets "$@"; }\n'
    script += "".join(blocks(title, "sh", "quick-start.md"))
    environment |= {"AMI": IMAGE, "PYTHONPATH": str(REPOSITORY / "datasource")}
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=folder, env=os.environ | environment, text=True
    )


@pytest.fixture
def account(aws, monkeypatch):
    iam = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    iam.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_IAM", "http://{}:{}".format(*iam.get_host_and_port()))
    yield aws
    iam.stop()


def test_on_a_stock_image(account, launch, tmp_path):
    machines = []

    def boot(instance):
        machines.append(boot_as_guest(lambda stub: launch(stub, stock=True), instance))

    ec2 = Ec2(boot)
    follow("On a stock image", tmp_path, AWS_ENDPOINT_URL_EC2=ec2.url)
    ec2.close()

    assert ec2.states() == ["terminated", "running"]
    assert "ec2secrets: delivered" in ec2.instances[1].console
    assert machines[1].read("/etc/join-token") == "my-secret\n"
    assert account.names() == []
    made = evaluator.node_requests(account)
    code = account.names(with_code=True)[0]
    denied = [
        evaluator.request("secretsmanager:DeleteSecret", code),
        evaluator.request("secretsmanager:GetSecretValue", "prod/db"),
    ]
    evaluator.assert_decides((tmp_path / "policy.json").read_text(), made, denied)


def test_with_cluster_api(account, launch, tmp_path):
    ec2 = Ec2(lambda instance: boot_as_guest(launch, instance))
    follow("With Cluster API", tmp_path, AWS_ENDPOINT_URL_EC2=ec2.url)
    ec2.close()

    assert (ec2.states(), account.names()) == (["terminated"], [])
    assert "ec2secrets: delivered" in ec2.instances[0].console


def test_on_a_laptop(cloud, tmp_path):
    """`cloud` seals the network, so the page's port is free."""
    printed = follow("On a laptop, with no account", tmp_path)
    assert "one-time" in printed
    assert (tmp_path / "stub").read_text().count("# ec2secrets-stub {") == 1
