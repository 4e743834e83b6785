"""A worker under QEMU joins a real API server."""

import contextlib
import re

import pytest

from tests.cluster import bootstrap_data
from tests.cluster.control_plane import ControlPlane
from tests.cluster.worker import INSTANCE_ID, Worker
from tests.sandbox import REPOSITORY, commands, imds, samples
from tests.sandbox.vm import install_package
from tests.support.pages import blocks


@pytest.fixture
def cluster(first_machine, credentials, cloud):
    with ControlPlane(first_machine) as control_plane:
        control_plane.accept_token(credentials)
        cloud.imds.instance_id = INSTANCE_ID
        yield control_plane


@pytest.fixture
def make_worker(cluster):
    with contextlib.ExitStack() as stack:
        yield lambda machine: stack.enter_context(Worker(machine, cluster))


@pytest.fixture
def capa_machine(cluster, launch, aws, credentials):
    """A machine that has CAPA's stub for a worker's payload, and no ec2secrets yet."""
    stub = samples.capa(aws, bootstrap_data.worker(credentials))
    return launch(stub, "kubernetes", install=False)


def assert_ready(worker, boot, cluster, credentials):
    """The boot was clean and became Ready. The node has joined once, with the delivered token."""
    assert boot.node, worker.logs()
    assert "status: done" in boot.status
    assert "exit: 0" in boot.status
    assert boot.joins == 1
    (request,) = cluster.items("certificatesigningrequests")
    assert request["spec"]["username"] == f"system:bootstrap:{credentials.token_id}"

    assert credentials.token_secret not in boot.console
    for log in (
        "/root/seen/journal.log",
        "/var/log/cloud-init.log",
        "/var/log/cloud-init-output.log",
    ):
        text = worker.vm.read(log)
        assert text
        assert credentials.token_secret not in text


def assert_never_joined(boot, cluster):
    assert "status: error" in boot.status
    assert boot.report["state"] == "failed"
    assert re.search(r"ec2secrets: FAILED: .*AccessDeniedException", boot.console)
    assert (boot.joins, boot.success_file) == (0, "")
    assert cluster.items("nodes") == []
    assert cluster.items("certificatesigningrequests") == []


def test_a_worker_joins_forgets_and_is_ready_again_after_a_reboot(
    capa_machine, make_worker, cluster, credentials, aws
):
    install_package(capa_machine, "--set", "forget_after_boot=true")
    worker = make_worker(capa_machine)

    boot = worker.boot()
    assert_ready(worker, boot, cluster, credentials)
    assert boot.success_file == "success\n"
    assert boot.node["metadata"]["name"] == f"{imds.HOSTNAME}.ec2.internal"
    assert boot.node["spec"]["providerID"] == f"aws:///us-east-1a/{INSTANCE_ID}"
    assert aws.names() == []
    assert (boot.report["undeleted"], boot.report["forgotten"]) == (0, True)
    # The only copy of the token is the file that the payload wrote in /run.
    copy_of_join_config = f"/root/seen{bootstrap_data.JOIN_CONFIG}"
    assert worker.vm.holders_of(credentials.token_secret) == [copy_of_join_config]

    aws.calls.clear()
    boot = worker.boot()
    assert_ready(worker, boot, cluster, credentials)
    assert aws.calls == []
    assert boot.report["forgotten"] is True
    assert worker.vm.holders_of(credentials.token_secret) == []


def test_a_denied_worker_never_appears_and_joins_after_a_reboot(
    capa_machine, make_worker, cluster, credentials, aws
):
    install_package(capa_machine, "--set", "deadline_seconds=20")
    worker = make_worker(capa_machine)
    chunks = aws.names()

    aws.fault = lambda call: "AccessDeniedException"
    assert_never_joined(worker.boot(), cluster)
    assert aws.names() == chunks

    aws.fault = lambda call: None
    boot = worker.boot()
    assert_ready(worker, boot, cluster, credentials)
    assert boot.success_file == "success\n"
    assert aws.names() == []


def documented_join_script(credentials):
    """Return kubeadm's script in docs/kubernetes.md, for this cluster."""
    (script,) = blocks(REPOSITORY / "docs/kubernetes.md", "bash")
    script = script.replace("api.example.com", bootstrap_data.API_HOST)
    return script.replace("sha256:HASH", credentials.ca_hash).encode()


def test_a_stock_worker_joins_through_the_loader_with_its_token_by_reference(
    make_worker, launch, cluster, credentials, aws
):
    aws.put_text("secretsmanager", "prod/join-token", credentials.token)
    options = ["--region", aws.region, "--set", "deadline_seconds=20"]
    loader = commands.start(aws, "loader", "-", *options)
    user_data, errors = loader.communicate(documented_join_script(credentials))
    assert (loader.returncode, errors) == (0, b"")
    assert credentials.token_secret.encode() not in user_data
    worker = make_worker(launch(user_data, "kubernetes", stock=True))

    aws.fault = lambda call: "AccessDeniedException" if call.name == "prod/join-token" else None
    boot = worker.boot()
    assert_never_joined(boot, cluster)
    assert re.search(r"ec2secrets: FAILED: .*prod/join-token", boot.console)

    aws.fault = lambda call: None
    assert_ready(worker, worker.boot(), cluster, credentials)
    assert aws.names() == ["prod/join-token"]
    # The script has removed the join configuration, so only the reference's file holds the token.
    holders = worker.vm.holders_of(credentials.token_secret)
    assert holders == [f"/root/seen{copy}/ec2secrets/secrets/token" for copy in ("", "/run")]

    # A join token soon expires, so a reboot must not need it.
    aws.calls.clear()
    assert_ready(worker, worker.boot(), cluster, credentials)
    assert aws.calls == []
    assert worker.vm.holders_of(credentials.token_secret) == []
