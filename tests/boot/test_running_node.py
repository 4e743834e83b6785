"""The scripts of docs/declaration.md and docs/running-a-node.md, and a node's life after them."""

import json
import re
import subprocess

from tests.sandbox import REPOSITORY, samples
from tests.support.checks import assert_clean
from tests.support.guests import access, with_commands
from tests.support.pages import blocks
from tests.support.ways import on_both_images

SCRIPT = "text/x-shellscript"
COLLECTOR = "/var/lib/prometheus/node-exporter"


def examples(page):
    return [(SCRIPT, text.encode()) for text in blocks(REPOSITORY / "docs" / page, "bash")]


def node_and_metrics():
    """Return the declaration and the script of docs/running-a-node.md."""
    ((_, metrics),) = examples("running-a-node.md")
    return blocks(REPOSITORY / "docs/running-a-node.md", "yaml")[0].encode(), metrics


def put_json(aws, name, **members):
    aws.put_text("secretsmanager", name, json.dumps(members))


def succeed(machine, arguments):
    done = machine.ec2secrets(arguments)
    assert done.returncode == 0, done.stdout
    return done.stdout


def fail(machine, arguments, code):
    done = machine.ec2secrets(arguments)
    assert (done.returncode, f"[{code}]" in done.stdout) == (1, True), done.stdout


def status(machine):
    return json.loads(machine.ec2secrets("status --json").stdout)


def take_reloads(machine):
    calls = machine.read("/run/systemctl-calls").splitlines()
    machine.write("/run/systemctl-calls", "")
    return [call.split()[-1] for call in calls if call.startswith("try-reload-or-restart")]


def metrics_after(machine, unit, step):
    """Run a command of the recipe's drop-in as systemd would, and read as node_exporter would."""
    drop_in = machine.read(f"/etc/systemd/system/{unit}.service.d/metrics.conf")
    # With the -, a failure of the command does not fail the unit, whose alert may replace the node.
    (command,) = re.findall(f"^{step}=-(.*)", drop_in, re.MULTILINE)
    machine.run(f"rm -f /run/ec2secrets.prom; cd / && {command}")
    as_nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups"
    return machine.run(f"{as_nobody} cat {COLLECTOR}/ec2secrets.prom").stdout


@on_both_images
def test_the_examples_of_place(launch, aws):
    key = subprocess.check_output(["openssl", "genpkey", "-algorithm", "ed25519"], text=True)
    put_json(aws, "prod/mail", private_key="mail one")
    put_json(aws, "prod/edge", private_key=key)
    put_json(aws, "prod/db", password="one")
    aws.put_text("secretsmanager", "prod/registry", "auth-one")
    home = b"#!/bin/sh -e\nuseradd -m ci\nec2secrets place db /home/ci/.docker/a/db --owner ci\n"
    user_data = samples.multipart(*examples("declaration.md"), (SCRIPT, home))
    machine = with_commands(launch(user_data, "bullseye"))
    docker = '#!/bin/sh\n[ "$1" = ps ] && echo c0ffee || echo "$*" >>/run/docker-calls\n'
    machine.write("/usr/local/bin/docker", docker, 0o755)
    aws.put_text("ssm", "/prod/app/level", "debug")
    migrate = '#!/bin/sh\necho "$(id -un) $PGPASSWORD $level" >/tmp/migrated\n'
    machine.write("/opt/app/migrate", migrate, 0o755)
    machine.run("useradd app")

    assert_clean(machine.boot())
    assert machine.read("/tmp/migrated") == "app one debug\n"
    assert machine.read("/etc/app/config.yaml") == 'password: "one"\nlicence: "trial"\n'
    assert access(machine, "/etc/mail/tls /etc/mail/tls/key.pem") == "root:root 755\nmail:mail 400"
    assert access(machine, "/home/ci/.docker /home/ci/.docker/a") == "ci:ci 755\nci:ci 755"
    take_reloads(machine)

    put_json(aws, "prod/mail", private_key="mail two")
    put_json(aws, "prod/edge", private_key="not a key")
    put_json(aws, "prod/db", password="two")
    aws.put_text("secretsmanager", "prod/registry", "auth-two")
    fail(machine, "refresh --keep-going", "check-failed")
    assert take_reloads(machine) == ["imap.service", "smtp.service"]
    assert machine.read("/run/docker-calls") == "restart c0ffee\n" * 2

    assert_clean(machine.boot())
    assert machine.read("/etc/nginx/edge.key") == key
    assert machine.read("/etc/ecs/ecs.config").splitlines() == [
        "# BEGIN ec2secrets",
        "ECS_ENGINE_AUTH_DATA=auth-two",
        "# END ec2secrets",
        "ECS_CLUSTER=blue",
    ]

    # A file that is a mount point cannot be renamed over, or deleted.
    put_json(aws, "prod/edge", private_key=key)
    put_json(aws, "prod/db", password="three")
    said = machine.run(
        "mount --bind /etc/app/config.yaml /etc/app/config.yaml; "
        "! ec2secrets refresh && cat /run/web-secrets/db && "
        "ec2secrets place --remove /etc/app/config.yaml && ec2secrets refresh"
    ).stdout
    assert "Mount the folder, and not the file. [cannot-write]\ntwo" in said
    assert machine.read("/run/web-secrets/db") == "three"


@on_both_images
def test_a_long_life_after_forget(launch, aws, stub):
    service, metrics = node_and_metrics()
    put_json(aws, "prod/api", key="one")
    setting = b"# ec2secrets-set offline_boot=true\n"  # it must be public
    payload = samples.multipart(
        ("text/cloud-config", service.replace(setting, b"")), (SCRIPT, metrics)
    )
    settings = b"#!/bin/sh\n" + setting
    machine = launch(samples.multipart(stub(payload), (SCRIPT, settings)), deadline_seconds=6)
    assert_clean(with_commands(machine).boot())
    succeed(machine, "forget")

    aws.put_text("ssm", "/token", "token one")
    succeed(machine, "add token parameter=/token")
    succeed(machine, "place token /run/token")

    aws.fault = aws.code_fault = lambda call: "reset"
    boot = machine.boot()
    assert_clean(boot)
    assert "references are stale: api-key, token" in boot.console
    assert machine.read("/run/app-secrets/api-key") == "one"
    assert machine.read("/run/token") == "token one"
    shown = metrics_after(machine, "ec2secrets-refresh", "ExecStopPost")
    assert 'ec2secrets_reference_stale{name="api-key"} 1\n' in shown

    aws.fault = lambda call: None
    put_json(aws, "prod/api", key="two")
    succeed(machine, "finish --wait")  # as the finishing unit does
    assert machine.read("/run/app-secrets/api-key") == "two"
    assert take_reloads(machine) == ["app.service"]
    succeed(machine, "status --max-age 5m")

    aws.fault = lambda call: "AccessDeniedException" if call.name == "/token" else None
    boot = machine.boot()
    assert (boot.status, boot.report["code"]) == ("error", "denied")
    copy = json.loads(machine.read("/var/lib/cloud/instance/ec2secrets/offline-copy.json"))
    assert list(copy["values"]) == ["api-key"]
    succeed(machine, "remove token")
    assert "still need a reboot" in succeed(machine, "refresh")
    assert machine.read("/run/app-secrets/api-key") == "two"
    assert_clean(machine.boot())
    assert [each["name"] for each in status(machine)["references"]] == ["api-key"]


def test_the_alert_on_a_failed_first_boot(launch, aws):
    """The recipe has to be in the image, so a stock one cannot have it."""
    service, metrics = node_and_metrics()
    machine = with_commands(launch(service, deadline_seconds=1))
    machine.write("/root/metrics.sh", metrics.decode(), 0o755)
    machine.run("/root/metrics.sh")
    aws.fault = lambda call: "AccessDeniedException"
    assert machine.boot().report["code"] == "denied"

    page = (REPOSITORY / "docs/running-a-node.md").read_text()
    (alert,) = re.findall(r"`(ec2secrets_boot_state\S*) == 1`", page)
    for step in ("ExecStartPost", "ExecStopPost"):
        assert f"\n{alert} 1\n" in metrics_after(machine, "ec2secrets-finish", step)

    aws.fault = lambda call: None
    put_json(aws, "prod/api", key="one")
    assert_clean(machine.boot())
    assert f"\n{alert} 0\n" in metrics_after(machine, "ec2secrets-finish", "ExecStopPost")


@on_both_images
def test_failover_and_a_computed_name(launch, aws):
    aws.region = "us-west-2"
    aws.put_text("ssm", "/nodes/Linux", "replica")
    aws.region = "us-east-1"
    aws.fault = lambda call: "ServiceUnavailable" if call.region == "us-east-1" else None
    user_data = b"""#!/bin/sh -e
# ec2secrets-set failover_region=us-west-2
ec2secrets add mine "parameter=/nodes/$(uname)"
ec2secrets place mine /run/mine
"""
    machine = with_commands(launch(user_data))
    for state in ("no-stub", "delivered"):
        boot = machine.boot()
        assert_clean(boot)
        assert (boot.report["state"], machine.read("/run/mine")) == (state, "replica")
    assert aws.calls[-1].host == "ssm.us-west-2.amazonaws.com"
    (warning,) = status(machine)["warnings"]
    assert warning == "these references have values from the failover region: mine"
