"""Values in cloud-config's own secret keys, under the real cloud-init. One boot has every key."""

import json
import re
import subprocess

import pytest

from tests.sandbox.samples import CANARY, JOINED
from tests.support.checks import assert_clean
from tests.support.guests import access, with_commands
from tests.support.ways import on_both_images

# Each value has MARK. The search after every boot finds CANARY in any log or readable file.
MARK = "ca0key0canary07f3e91d2"
HASH = f"$6${MARK[:16]}${MARK.ljust(86, '.')}"
PASSWORD = f"{CANARY} {MARK} {{{{ 1 }}}} '\"\\ #: é"
WIREGUARD = f"[Interface]\n# {CANARY}\nPrivateKey = {MARK}\n"
CONFIG = """\
#cloud-config
user: {name: first, lock_passwd: false, hashed_passwd: '{{ secret("hash") }}'}
users:
  - {name: hashed, lock_passwd: false, hashed_passwd: '{{ secret("hash") }}'}
  - {name: plain, lock_passwd: false, plain_text_passwd: '{{ secret("password") }}'}
  - {name: ch-hash}
  - {name: ch-text}
  - {name: ch-random}
chpasswd:
  expire: false
  users:
    - {name: ch-hash, password: '{{ secret("hash") }}'}
    - {name: ch-text, password: '{{ secret("password") }}', type: text}
    - {name: ch-random, password: '{{ secret("random") }}', type: text}
ssh_keys:
  ed25519_private: '{{ secret("private") }}'
  ed25519_public: '{{ secret("public") }}'
wireguard:
  interfaces:
    - {name: wg0, config_path: /etc/wireguard/wg0.conf, content: '{{ secret("wireguard") }}'}
runcmd: [echo ran >>/var/lib/joined]
ec2secrets:
  secrets:
""" + "".join(
    f"    {name}: {{secret: login, key: {name}}}\n"
    for name in ("hash", "password", "random", "private", "public", "wireguard")
)
HOST_KEY = "/etc/ssh/ssh_host_ed25519_key"
# Debian lists no wireguard module, which says that it is for Ubuntu.
WITH_WIREGUARD = """\
cloud_config_modules: [wireguard, set-passwords, runcmd]
unverified_modules: [wireguard]
"""
# It prints "yes" if a user's entry in /etc/shadow is for the password in /run/password.
IS_THE_PASSWORD = """\
perl -e '$hash = (getpwnam $ARGV[0])[1]; print "yes" if crypt(<STDIN>, $hash) eq $hash' {user} \
  </run/password"""


@pytest.fixture
def values(aws, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    stored = {
        "hash": HASH,
        "password": PASSWORD,
        "random": "RANDOM",
        "private": key.read_text().strip(),  # as "$(cat key)" stores it
        "public": key.with_suffix(".pub").read_text(),
        "wireguard": WIREGUARD,
    }
    aws.put_text("secretsmanager", "login", json.dumps(stored))
    # The search for leaks takes characters 20 to 50 of each.
    aws.served += [b"-" * 20 + piece.encode() for piece in (HASH[3:], key_line(stored))]
    return stored


def key_line(values):
    """A line of the host key that has none of its public half."""
    return values["private"].split("\n")[4][:30]


def prepared(machine, release):
    with_commands(machine)
    if release != "bullseye":
        machine.write("/etc/cloud/cloud.cfg.d/50_wireguard.cfg", WITH_WIREGUARD)
    for name in ("wg", "lsmod", "modprobe", "service"):
        machine.write(f"/usr/local/sbin/{name}", "#!/bin/sh\n", 0o755)
    return machine


def has_password(machine, user, password):
    machine.write("/run/password", password, 0o600)
    answer = machine.run(IS_THE_PASSWORD.format(user=user)).stdout
    machine.path("/run/password").unlink()
    return answer == "yes"


def logins(machine):
    return [machine.read(name) for name in ("/etc/shadow", HOST_KEY, "/etc/wireguard/wg0.conf")]


def assert_in_effect(machine, values, release):
    shadow = dict(re.findall(r"^([^:]+):([^:]*)", machine.read("/etc/shadow"), re.MULTILINE))
    assert (shadow["first"], shadow["hashed"]) == (HASH, HASH)
    assert has_password(machine, "plain", PASSWORD)
    assert machine.run(f"ssh-keygen -y -f {HOST_KEY}").stdout == values["public"]
    assert machine.read(f"{HOST_KEY}.pub") == values["public"]
    if release == "bullseye":  # cloud-init 20.4 has neither chpasswd.users nor wireguard
        return
    assert shadow["ch-hash"] == HASH
    assert has_password(machine, "ch-text", PASSWORD)
    assert has_password(machine, "ch-random", "RANDOM")
    assert machine.read("/etc/wireguard/wg0.conf") == WIREGUARD
    assert access(machine, "/etc/wireguard/wg0.conf") == "root:root 600"


def copies(machine, values):
    """The files with a value, but for its own file in /run and the file that it was meant for."""
    meant = (
        r"/etc/(shadow-?|wireguard/wg0.conf|ssh/ssh_host_ed25519_key)|/run/ec2secrets/secrets/.*"
    )
    holders = {*machine.holders_of(MARK), *machine.holders_of(key_line(values))}
    return sorted(name for name in holders if not re.fullmatch(meant, name))


@on_both_images
def test_each_value_takes_effect_and_can_be_forgotten(launch, aws, values, release):
    machine = prepared(launch(CONFIG.encode(), release), release)
    assert_clean(machine.boot())
    assert_in_effect(machine, values, release)
    as_set = logins(machine)

    # After a reboot, cloud-init has the values in more places.
    assert_clean(machine.boot())
    assert "/var/lib/cloud/instances/i-0123456789abcdef0/obj.pkl" in copies(machine, values)
    assert "values in cloud-config are removed" in machine.ec2secrets("forget").stdout
    assert copies(machine, values) == []

    assert_clean(machine.boot())
    assert (copies(machine, values), logins(machine)) == ([], as_set)
    assert machine.read(JOINED) == "ran\n"


@on_both_images
@pytest.mark.parametrize("is_payload", [False, True])
def test_forget_after_boot_and_then_an_outage(launch, aws, stub, values, is_payload):
    user_data = f"## template: jinja\n{CONFIG}".encode()
    machine = prepared(launch(stub(user_data) if is_payload else user_data), "trixie")
    machine.configure(forget_after_boot=True)
    machine.enable_finishing_unit()
    assert_clean(machine.boot())
    assert_in_effect(machine, values, "trixie")
    as_set = logins(machine)
    assert "values in cloud-config are removed" in machine.ec2secrets("finish --wait").stdout
    assert copies(machine, values) == []

    machine.configure(deadline_seconds=1)
    aws.fault = lambda call: "reset"
    boot = machine.boot()
    assert (boot.status, boot.report["state"]) == ("done", "delivered"), boot
    assert (copies(machine, values), logins(machine)) == ([], as_set)


@on_both_images
@pytest.mark.parametrize("failing", ["useradd", "chpasswd"])
def test_no_value_is_shown_when_a_module_fails(launch, values, release, failing):
    """Each mapping that has a value also breaks cloud-init's schema, with an unknown key."""
    config = CONFIG.replace("{name:", "{odd: 1, name:").replace("_public:", "_odd_public:")
    machine = prepared(launch(config.encode(), release), release)
    for name in (failing, "ssh-keygen", "service"):
        machine.write(f"/usr/local/sbin/{name}", "#!/bin/sh\nexit 1\n", 0o755)

    boot = machine.boot()  # which searches for leaks
    assert boot.status == "error"
    expected = [
        {"useradd": "Failed to create user", "chpasswd": "Failed to set password for"}[failing]
    ]
    assert re.search(f"Failed generat(ed|ing) a key for {HOST_KEY}", boot.log)
    if release != "bullseye":
        expected += ["Failed to set passwords", "Failed to set hashed passwords"]
        expected += ["Failed enabling/starting Wireguard", "cloud-init schema --system"]
    assert [words for words in expected if words not in boot.log] == []
    assert MARK not in boot.log + boot.output + boot.console
