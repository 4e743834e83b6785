"""A secret as the value of one of cloud-config's own keys."""

import jinja2
import pytest
import yaml

from ec2secrets.declarations import reading
from ec2secrets.errors import Failure
from ec2secrets.references import mistakes, syntax
from ec2secrets.references.rendering import Absent
from tests.support.declarations import CONFIG, JINJA, parts_of

CALL = """'{{ secret("a") }}'"""
REFERENCES = [syntax.parse("a secret=b"), syntax.parse("maybe secret=b optional=true")]
PASSWORDS = [
    "users: [default, {name: b, plain_text_passwd: @}]",
    "users:\n- name: b\n  plain_text_passwd: @",
    "user: {plain_text_passwd: @}",
    "chpasswd: {users: [{name: b, password: @, type: text}]}",
]
HASHES = [
    "users: [{name: b, hashed_passwd: @}]",
    "chpasswd: {users: [{name: a, type: text}, {name: b, password: @}]}",
    "chpasswd: {users: [{name: b, password: @, type: hash}]}",
]
FILES = ["wireguard: {interfaces: [{name: b, content: @}]}"]
HASH = "$y$j9T$hidden$" + "aB3./" * 8
PRIVATE_KEY = "-----BEGIN RSA PRIVATE KEY-----\nhidden\n-----END RSA PRIVATE KEY-----\n"
PUBLIC_KEY = "ssh-ed25519-cert-v01@openssh.com AAAAhidden+/= a comment\n"
AWKWARD = """{{ 1 }} {% endraw %} {# "'\\ #: \t\x7f\x85\u2028\ufeff é😀 $6$a/b """


def filled(text, value):
    return reading.with_values(parts_of(text), {"a": value}.__getitem__)[0].body.decode()


@pytest.mark.parametrize("head", [CONFIG, JINJA])
@pytest.mark.parametrize("keys", [*PASSWORDS, *FILES])
@pytest.mark.parametrize("value", [AWKWARD, "null", "0400"])
def test_the_value_is_only_ever_data(head, keys, value):
    text = f"{head}{keys.replace('@', CALL)}\nlast: 1\n"
    assert reading.names_for_values(parts_of(text), REFERENCES) == ["a"]
    mistakes.refuse_misplaced_templates(reading.with_stand_ins(parts_of(text)))

    result = filled(text, value.encode())
    expected = keys.replace("@", yaml.safe_dump(value, default_style='"', width=999).strip())
    assert yaml.safe_load(jinja2.Template(result).render()) == yaml.safe_load(
        f"{expected}\nlast: 1"
    )


@pytest.mark.parametrize(
    "call", [CALL, '|\n    {{ secret("a") }}\n', """"{{secret('a')\n    }}"  # b"""]
)
def test_a_value_of_many_lines_moves_no_line(call):
    text = f"{CONFIG}ssh_keys:\n  rsa_private: {call}\nlast: 1\n"
    result = filled(text, PRIVATE_KEY.encode())
    assert yaml.safe_load(result) == {"ssh_keys": {"rsa_private": PRIVATE_KEY}, "last": 1}
    assert result.split("\n").index("last: 1") == text.split("\n").index("last: 1")


@pytest.mark.parametrize("keys", PASSWORDS)
@pytest.mark.parametrize(
    ("value", "words"),
    [
        (b"hidden\nroot:b", "line end"),
        (b"hidden\n", "line end"),
        (b"hidden\r", "line end"),
        (b"hidden\xff", "not UTF-8"),
        (b"", "is empty"),
    ],
)
def test_a_bad_password(keys, value, words):
    with pytest.raises(Failure, match=words) as raised:
        filled(CONFIG + keys.replace("@", CALL), value)
    assert raised.value.code == "bad-value"
    assert "hidden" not in str(raised.value)


@pytest.mark.parametrize("keys", HASHES)
@pytest.mark.parametrize("value", [HASH, "$6$rounds=4096$salt$" + "a" * 86, "$2b$12$" + "a" * 53])
def test_a_hash(keys, value):
    result = filled(CONFIG + keys.replace("@", CALL), value.encode())
    assert yaml.safe_load(result) == yaml.safe_load(keys.replace("@", value))


@pytest.mark.parametrize(("half", "key"), [("private", PRIVATE_KEY), ("certificate", PUBLIC_KEY)])
@pytest.mark.parametrize("as_stored", [str.strip, lambda key: key.replace("\n", "\r\n")])
def test_a_host_key_gets_the_line_ends_that_openssh_needs(half, key, as_stored):
    result = filled(f"{CONFIG}ssh_keys: {{rsa_{half}: {CALL}}}", as_stored(key).encode())
    assert yaml.safe_load(result) == {"ssh_keys": {f"rsa_{half}": key}}


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        *((keys, "hidden", "not a password's hash.*type: text") for keys in HASHES),
        *((keys, HASH, "would itself become the password") for keys in PASSWORDS),
        (HASHES[0], f'{{"hash":"{HASH}"}}', "not a password's hash"),
        ("ssh_keys: {rsa_public: @}", PRIVATE_KEY, "any user could read it"),
        ("ssh_keys: {rsa_certificate: @}", PUBLIC_KEY + PRIVATE_KEY, "any user could read it"),
        ("ssh_keys: {rsa_private: @}", PUBLIC_KEY, "not a private key"),
        ("ssh_keys: {rsa_private: @}", PRIVATE_KEY.replace("\n", " "), "not a private key"),
    ],
)
def test_a_value_that_its_key_would_misread(keys, value, words):
    with pytest.raises(Failure, match=words) as raised:
        filled(CONFIG + keys.replace("@", CALL), value.encode())
    assert (raised.value.code, "hidden" in str(raised.value)) == ("bad-value", False)


def test_no_value():
    def absent(name):
        raise Absent(name)

    with pytest.raises(Failure, match="which line 2 of the user-data uses, has no value"):
        reading.with_values(parts_of(CONFIG + PASSWORDS[0].replace("@", CALL)), absent)


@pytest.mark.parametrize(
    ("value", "words"),
    [
        (CALL.replace('"a"', '"maybee"'), "not declared. The nearest is maybe"),
        (CALL.replace('"a"', '"maybe"'), "is optional"),
        (f"&a {CALL}", "has an anchor"),
    ],
)
def test_what_is_refused_before_a_fetch(value, words):
    parts = parts_of(f"{CONFIG}user: {{hashed_passwd: {value}}}\n")
    with pytest.raises(Failure, match=f"^line 2 of .*{words}") as raised:
        reading.names_for_values(parts, REFERENCES)
    assert raised.value.code == "bad-declaration"


@pytest.mark.parametrize(
    "keys",
    [
        f"users: [{{name: b, passwd: {CALL}}}]",
        f"password: {CALL}",
        f"ubuntu_pro: {{token: {CALL}}}",
        f"a: {{ssh_keys: {{b: {CALL}}}}}",
        f"'ssh_keys/rsa_private': {CALL}",
        f"ssh_keys: {{rsa: {CALL}}}",
        """user: {hashed_passwd: '{{ secret("a") | trim }}'}""",
        """user:\n  hashed_passwd: {{ secret("a") }}""",
        """user: {plain_text_passwd: '{ secret("a") }'}""",  # as str.format() leaves it
    ],
)
def test_any_other_call_gets_no_value_and_is_refused(keys):
    (part,) = parts_of(CONFIG + keys)
    assert reading.with_stand_ins([part])[0] is part
    with pytest.raises(Failure, match=r"where it is not replaced.*`files`") as raised:
        mistakes.refuse_misplaced_templates([part])
    assert raised.value.code == "bad-template"


@pytest.mark.parametrize(
    "keys",
    [
        "a: |\n  {% if true %}\n  b: c: d\n  {% endif %}\nssh_keys:\n  rsa_private: @\n",
        "ssh_keys:\n  rsa_private: |\n    @\n",
        "ssh_keys:\n{% if true %}\n  rsa_private: |\n    @\n{% else %}\n  b: c\n{% endif %}\n",
    ],
    ids=["below a block that begins with a tag", "alone on its line", "above a tag"],
)
def test_lines_of_jinja_do_not_keep_a_value_from_its_key(keys):
    text = JINJA + keys.replace("@", '{% raw %}{{ secret("a") }}{% endraw %}')
    result = filled(text, PRIVATE_KEY.encode())
    config = yaml.safe_load(jinja2.Template(result).render())
    assert config["ssh_keys"] == {"rsa_private": PRIVATE_KEY}


def test_a_value_that_has_a_line_of_jinja_besides_its_call_is_refused():
    text = JINJA + """ssh_keys:\n  rsa_private: |\n    {{ b }}\n    {{ '{{' }} secret("a") }}\n"""
    with pytest.raises(Failure, match=r"line 4 of .* not replaced"):
        mistakes.refuse_misplaced_templates(reading.with_stand_ins(parts_of(text)))


@pytest.mark.parametrize(
    "keys",
    [
        "user:\n  plain_text_passwd: @",
        "chpasswd:\n  users:\n  - name: a\n    password: @",
        "ssh_keys:\n  rsa_public: a\n\n  rsa_private: @",
        "wireguard:\n  interfaces:\n  - name: a\n    content: @",
    ],
)
def test_a_call_is_no_value_in_a_part_that_is_yaml_only_once_rendered(keys):
    branches = "a:\n{% if b %}\n  - c\n{% else %}\n- d\n{% endif %}\n"
    text = JINJA + branches + keys.replace("@", "{% raw %}" + CALL + "{% endraw %}")
    with pytest.raises(
        Failure, match=f"line {len(text.splitlines())} of .* not replaced"
    ) as raised:
        mistakes.refuse_misplaced_templates(reading.with_stand_ins(parts_of(text)))
    assert raised.value.code == "bad-template"


@pytest.mark.parametrize(
    "text",
    [
        f"{CONFIG}runcmd: [{CALL}]\nwrite_files: [{{content: {CALL}}}]",
        JINJA + "{% macro secret(a) %}x{% endmacro %}\nuser: {hashed_passwd: " + CALL + "}",
        f"#!/bin/sh\nuser: {{hashed_passwd: {CALL}}}",
    ],
)
def test_other_text_is_left_alone(text):
    (part,) = parts_of(text)
    assert reading.names_for_values([part], []) == []
    assert reading.with_stand_ins([part])[0] is part
