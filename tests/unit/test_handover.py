import email

import pytest

from ec2secrets import compose, handover, parts
from ec2secrets.parts import Part
from ec2secrets.stub import Stub

CONFIG = Part("", parts.CLOUD_CONFIG, b"a: 1")
NODE_CONFIG = Part("", parts.NODE_CONFIG, b"a: 1")


def script(word, name=""):
    return Part("", parts.SCRIPT, b"#!" + word, name)


def order(before, payload):
    """The scripts, in the order of the names that cloud-init gives them."""
    message = email.message_from_bytes(Stub(None, before, []).replaced_by(payload))
    named = {
        part.get_filename(f"part-{number:03d}"): part.get_payload()[2:]
        for number, part in enumerate(message.get_payload(), 1)
        if part.get_content_type() == parts.SCRIPT
    }
    return "".join(named[name] for name in sorted(named))


@pytest.mark.parametrize(
    ("before", "expected"),
    [([], "21"), ([CONFIG, NODE_CONFIG], "21"), ([script(b"0", "zz")], "012")],
)
def test_only_public_scripts_override_the_payloads_own_names(before, expected):
    assert order(before, [script(b"1", "z"), script(b"2", "a")]) == expected


def test_numbered_files_keep_their_order_when_a_node_config_is_taken_out():
    payload = compose.in_order([NODE_CONFIG, script(b"1", "first.sh"), script(b"2")])
    assert order([], payload) == "12"


def test_rearming_leaves_no_script_of_earlier_user_data(tmp_path):
    for name in ("sem/config_scripts_user", "scripts/old.sh", "scripts/vendor/theirs"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    handover.rearm(tmp_path, tmp_path / "none")
    assert [path.name for path in tmp_path.rglob("*") if path.is_file()] == ["theirs"]
