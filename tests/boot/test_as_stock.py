"""Stock cloud-init is the oracle: the same user-data goes to it directly, and to us by a stub."""

import json
from pathlib import Path

import pytest

from tests.sandbox import documents, samples
from tests.sandbox.samples import JOINED, multipart, script
from tests.support.checks import assert_clean, assert_failed, assert_joined
from tests.support.ways import on_both_images, on_both_images_and_each_release

SHELL = "text/x-shellscript"
PUBLIC_SETTING = ("text/cloud-config", b"#cloud-config\ntimezone: UTC\n")
# The kill stands for `reboot`.
REBOOT_ONCE = f"""#!/bin/sh
cloud-init-per once tune sh -c 'echo tuned >>{JOINED}; touch /run/needs-restart'
cloud-init-per instance mkfs sh -c 'echo formatted >>{JOINED}'
[ ! -e /run/needs-restart ] || kill -9 $PPID
""".encode()


def two_boots(machine):
    """After each: the status, what ran and in what order, and what was written."""
    for path, text in documents.INCLUDED.items():
        machine.write(path, text)
    for _ in range(2):
        status = machine.boot().status
        written = {path.name: path.read_text() for path in machine.path("/opt/written").glob("*")}
        scripts = machine.path("/var/lib/cloud/instance/scripts").glob("*")
        yield status, machine.read(JOINED), written, sorted(path.name for path in scripts)


def assert_boots_as_on_stock(launch, aws, shape, release, has_public_part):
    payload = documents.generate(shape, release)
    on_stock = list(two_boots(launch(payload, release, install=False)))
    stub = samples.own(aws, payload)
    user_data = multipart(stub, PUBLIC_SETTING) if has_public_part else stub
    with_us = list(two_boots(launch(user_data, release)))
    assert on_stock[0][0] == "done"
    assert on_stock[0][1].count("\n") >= 2
    assert with_us == on_stock


@on_both_images
@pytest.mark.promise("stock cloud-init would run the payload cleanly")
def test_whole_boots_of_an_email_on_the_newest_release(launch, aws):
    assert_boots_as_on_stock(launch, aws, "email", "forky", has_public_part=True)


@pytest.mark.parametrize(
    ("shape", "release", "has_public_part"),
    [
        ("email", "bullseye", True),
        ("cloudinit_config", "forky", False),
        ("kops", "bullseye", False),
        pytest.param("cdk", "forky", True, marks=pytest.mark.matrix),
        pytest.param("cdk", "bullseye", False, marks=pytest.mark.matrix),
        pytest.param("cloudinit_config", "bookworm", True, marks=pytest.mark.matrix),
        pytest.param("kops", "trixie", True, marks=pytest.mark.matrix),
    ],
)
@on_both_images
def test_whole_boots(launch, aws, shape, release, has_public_part):
    assert_boots_as_on_stock(launch, aws, shape, release, has_public_part)


def test_many_documents_through_cloud_inits_parser(launch, release):
    machine = launch(b"", release)
    for path, text in documents.INCLUDED.items():
        machine.write(path, text)
    for source in (Path(documents.__file__), Path(__file__).with_name("compare_parsers.py")):
        machine.write(f"/root/{source.name}", source.read_text())
    result = json.loads(machine.run("python3 /root/compare_parsers.py 50").stdout)
    assert result == {"documents": 200, "differences": []}


@on_both_images
def test_a_boothook_that_reboots_once(launch, aws, release):
    payload = multipart(("text/cloud-boothook", REBOOT_ONCE), (SHELL, script("joined")))
    machine = launch(samples.own(aws, payload), release)
    assert machine.boot().status == "killed"
    assert_joined(machine, machine.boot(), "tuned\nformatted\njoined\n")


@on_both_images_and_each_release
def test_a_failed_boot_gives_back_only_the_marks_that_it_used(launch, aws):
    machine = launch(samples.own(aws, script("joined")), deadline_seconds=1)
    guarded = f"cloud-init-per instance mkfs sh -c 'echo formatted >>{JOINED}'"
    machine.write("/var/lib/cloud/scripts/per-boot/image", f"#!/bin/sh\n{guarded}\n", 0o755)
    machine.write("/var/lib/cloud/scripts/per-once/image", script("again").decode(), 0o700)
    machine.write("/var/lib/cloud/sem/config_scripts_per_once.once", "from the image's build")
    aws.fault = lambda call: "AccessDeniedException"
    assert machine.boot(prelude="touch -d tomorrow /var/lib/cloud/sem/*").status == "error"
    aws.fault = lambda call: None
    assert_joined(machine, machine.boot(), "formatted\njoined\n")


def test_a_stub_after_ordinary_user_data(launch, cloud, aws):
    machine = launch(
        multipart((SHELL, b"#!/bin/true\n"), (SHELL, f"#!/bin/sh\necho old >>{JOINED}".encode()))
    )
    assert_clean(machine.boot())
    cloud.imds.user_data = samples.own(aws, script("new"))
    assert_joined(machine, machine.boot(), "old\nnew\n")


@on_both_images  # bullseye does not know this type of part
def test_the_images_per_boot_script_can_read_itself_as_another_user(launch, aws):
    payload = multipart(("text/x-shellscript-per-boot", script("payload")))
    machine = launch(samples.own(aws, payload))
    reader = f'#!/bin/sh\nsetpriv --reuid=65534 grep -c "^#!" "$0" >>{JOINED}\n'
    machine.write("/var/lib/cloud/scripts/per-boot/image", reader, 0o755)
    assert_joined(machine, machine.boot(), "1\npayload\n")


@on_both_images
def test_a_payloads_own_datasource_key_is_not_our_settings(launch, cloud, aws, release):
    aws.put_text("ssm", "/a", samples.VALUE)
    payload = (
        b"#cloud-config\n# ec2secrets-file a parameter=/a\n"
        b"datasource: {Ec2Secrets: {endpoint_url: 'http://127.0.0.1:9', unknown: 1}}\n"
    )
    machine = launch(samples.own(aws, payload), release, deadline_seconds=3)
    assert machine.boot().report["state"] == "delivered"
    assert machine.boot().report["state"] == "delivered"

    aws.fault = lambda call: "AccessDeniedException"
    assert "gave up after 3 s" in machine.boot().report["cause"]  # the image's settings still hold


@pytest.mark.parametrize("release", ["bullseye", "bookworm"])
@on_both_images
def test_without_the_local_stage(launch, aws, stub, release):
    """As on Amazon Linux 2023: a failed first boot, its recovery, and a reboot."""
    machine = launch(stub(), release, deadline_seconds=1)
    aws.fault = lambda call: "AccessDeniedException"
    assert_failed(machine, machine.boot(local_stage=False), "denied", "AccessDeniedException")
    aws.fault = lambda call: None
    machine.configure()
    for _ in range(2):
        assert_joined(machine, machine.boot(local_stage=False))
        assert machine.strict_status().returncode == 0
    assert machine.read(samples.BOOTED) == "booted\n" * 2


@pytest.mark.parametrize("release", ["bullseye", "bookworm"])
@on_both_images
def test_first_boot_without_the_local_stage(launch, aws, stub, release):
    machine = launch(stub(), release)
    machine.write("/usr/local/sbin/ifup", "#!/bin/sh\n", 0o755)  # cloud-init warns if it prints
    assert_joined(machine, machine.boot(local_stage=False))


def test_a_trusted_pickle_keeps_what_an_include_brought(launch):
    machine = launch(b"#include\nfile:///opt/included\n")
    machine.write("/etc/cloud/cloud.cfg.d/50.cfg", "manual_cache_clean: true\n")
    machine.write("/opt/included", "#!/bin/true\n")
    assert_clean(machine.boot())
    machine.path("/opt/included").unlink()
    assert_clean(machine.boot())


# One of cloud-init's classes refers to its file, so only the collector of garbage can close that.
CARELESS_HANDLER = """#part-handler
from cloudinit import distros
file = open("/run/handled", "w")
distros.Distro.added = lambda self: file
def list_types(): return ["text/x-own"]
def handle_part(data, kind, name, body): file.write("text" if kind == "text/x-own" else "")
"""


@on_both_images
@pytest.mark.parametrize("is_in_the_image", [False, True])
def test_a_part_handler_that_leaves_its_file_open(launch, is_in_the_image):
    handlers = [] if is_in_the_image else [("text/part-handler", CARELESS_HANDLER.encode())]
    for install in (False, True):
        machine = launch(multipart(*handlers, ("text/x-own", b"a\n")), install=install)
        if is_in_the_image:
            machine.write("/var/lib/cloud/handlers/own.py", CARELESS_HANDLER)
        machine.boot(wrapper="env")  # so that the stage is a new program, with its own collector
        assert machine.read("/run/handled") == "text"
