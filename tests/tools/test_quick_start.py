"""The commands of docs/quick-start.md, with the real pip and AWS CLI. Each launch boots a guest."""

import os
import subprocess
import sysconfig

import botocore.session
import pytest
from moto.server import ThreadedMotoServer

from tests.iam import evaluator
from tests.packages.builds import copy_sources
from tests.sandbox import REPOSITORY
from tests.sandbox.ec2 import IMAGE, Ec2, boot_as_guest
from tests.support import pages
from tests.support.guests import run_the_timers_service, with_commands
from tests.tools.recipes import blocks

PAGE = "quick-start.md"
INSTALL = "Install the command"
UNTIL_THE_ROTATION = ["1. Declare", "2. Check", "3. Launch", "4. Rotate"]
AFTER_THE_ROTATION = ["5. Keep a whole script secret", "6. Clean up"]
LAPTOP = "With no AWS account"

# pip may download nothing. It finds setuptools and the dependencies among the tests' own packages.
OFFLINE_PIP = {
    "PIP_NO_INDEX": "1",
    "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this backwards: 0 turns isolation off
    "PYTHONPATH": sysconfig.get_path("purelib"),
}


def commands(*titles):
    """Return the shell commands in these sections of the page."""
    return "".join(block for title in titles for block in blocks(title, "sh", PAGE))


def run(script, folder, **variables):
    """Run a script, which stops at its first failure. Returns what it printed."""
    environment = os.environ | OFFLINE_PIP | variables
    return subprocess.check_output(
        ["sh", "-ec", script], cwd=folder, env=environment, text=True, timeout=600
    )


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A home folder in which the page's first section has installed the command."""
    folder = tmp_path_factory.mktemp("home")
    run(commands(INSTALL), copy_sources(folder / "clone"), HOME=str(folder))
    return folder


@pytest.fixture
def follow(home, tmp_path):
    """Run commands in one shell, with the installed command."""

    def run_installed(script, **variables):
        script = ". ~/.venvs/ec2secrets/bin/activate\n" + script
        return run(script, tmp_path, HOME=str(home), AMI=IMAGE, **variables)

    return run_installed


@pytest.fixture
def account(aws, monkeypatch):
    iam = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    iam.start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_IAM", "http://{}:{}".format(*iam.get_host_and_port()))
    yield aws
    iam.stop()


def test_no_command_on_the_page_is_left_out():
    page = REPOSITORY / "docs" / PAGE
    shell_blocks = pages.blocks(page, "sh")
    assert page.read_text().count("```") == 2 * len(shell_blocks)
    titles = [INSTALL, *UNTIL_THE_ROTATION, *AFTER_THE_ROTATION, LAPTOP]
    assert commands(*titles) == "".join(shell_blocks)


def test_on_a_stock_image(account, launch, follow, tmp_path):
    machines = []
    passwords = []

    def stock_guest(user_data):
        return with_commands(launch(user_data, stock=True))

    def boot(instance):
        if machines:  # the page has rotated the password, and has not yet cleaned up
            (app,) = machines
            passwords.append(app.read("/etc/app/db-password"))
            run_the_timers_service(app)
            passwords.append(app.read("/etc/app/db-password"))
        machines.append(boot_as_guest(stock_guest, instance))

    ec2 = Ec2(boot)
    script = commands(*UNTIL_THE_ROTATION, *AFTER_THE_ROTATION)
    printed = follow(script, AWS_ENDPOINT_URL_EC2=ec2.url)
    ec2.close()

    _app, node = machines
    assert "ec2secrets: delivered 1 referenced file in " in printed
    assert passwords == ["my-password", "new-password"]
    assert b"my-password" not in ec2.instances[0].user_data
    assert "ec2secrets: delivered ec2secrets/" in printed
    assert node.read("/etc/join-token") == "my-secret\n"

    # `list` ran before the clean-up, so it was the node that deleted the payload.
    (listed,) = [line for line in printed.splitlines() if line.endswith(" ec2secrets")]
    assert listed.startswith("ec2secrets-code/")

    denied = [
        evaluator.request("secretsmanager:DeleteSecret", listed.split()[0] + "-0"),
        evaluator.request("secretsmanager:DeleteSecret", "quick-start/db"),
        evaluator.request("secretsmanager:GetSecretValue", "prod/db"),
    ]
    made = evaluator.node_requests(account)
    policies = [(tmp_path / name).read_text() for name in ("policy.json", "stub-policy.json")]
    evaluator.assert_decides(policies, made, denied)

    assert ec2.states() == ["terminated"] * 2
    assert account.names(with_code=True) == []
    iam = botocore.session.Session().create_client("iam")
    assert iam.list_roles()["Roles"] == []
    assert iam.list_instance_profiles()["InstanceProfiles"] == []


def test_with_cluster_api(account, launch, follow):
    machines = []
    ec2 = Ec2(lambda instance: machines.append(boot_as_guest(launch, instance)))
    (canary,) = blocks("Cluster API", "sh", "kubernetes.md")
    follow(canary, AWS_ENDPOINT_URL_EC2=ec2.url)
    ec2.close()

    assert (ec2.states(), account.names()) == (["terminated"], [])
    assert "ec2secrets: delivered" in ec2.instances[0].console
    status = machines[0].ec2secrets("status")
    assert status.returncode == 0
    assert "delivered" in status.stdout


def test_on_a_laptop(cloud, follow, tmp_path):
    """`cloud` seals the network, so the page's port is free."""
    printed = follow(commands(LAPTOP))
    assert "one-time" in printed
    assert (tmp_path / "stub").read_text().count("# ec2secrets-stub {") == 1
