"""A payload that cloud-init would quote or skip fails the boot, before anything is deleted."""

import json
from pathlib import Path

from tests.sandbox import released, samples
from tests.sandbox.samples import CANARY, JOINED, multipart
from tests.support.checks import assert_clean, assert_failed, assert_joined
from tests.support.ways import on_both_images

JINJA = "## template: jinja\n"
CONFIG = "#cloud-config\n"
TEMPLATE = JINJA + CONFIG
BROKEN = f'{TEMPLATE}runcmd:\n  - "join {{{{ v1.region }}}} --token {CANARY}"now\n'.encode()

# Each payload, and the words that must be in its refusal.
REFUSED = {
    f"{CONFIG}a: 1\nb:\thunter2\n": "it is not valid YAML (line 3)",
    f"{CONFIG}runcmd:\n- [curl, http://a/?hunter2]\n": "it is not valid YAML (line 3)",
    f"{CONFIG}a: 1\nb: hunter2\x1b\n": "it is not valid YAML (line 3)",
    f"{CONFIG}a: hunter2\n---\nb: 2\n": "it is not valid YAML (line 3)",
    f"{CONFIG}a: !!int hunter2\n": "it is not valid YAML",
    f"{CONFIG}- hunter2\n": "it holds no YAML mapping",
    f"{CONFIG}runcmd:\n- hunter2\n- echo a: b\n": "runcmd entry (line 4)",
    f"{TEMPLATE}bootcmd: {{{{ v1.region }}}}\n": "bootcmd that is not a list (line 3)",
    f"{TEMPLATE}a: 1\nb: '{{{{ v1.region }}}}'hunter2\n": "it is not valid YAML (line 4)",
    TEMPLATE + "{% if v1 %}\na: b: hunter2\n{% endif %}\n": "rendered, is not valid YAML (line 2)",
    TEMPLATE + "a: 1\nb: hunter2 {{ .c }}\n": "not a valid Jinja template (line 4)",
    TEMPLATE + "a: {{ 1 | hunter2 }}\n": "not a valid Jinja template (line 3)",
    TEMPLATE + "a: 1\nb: {{ hunter2.c.d }}\n": "fails to render (line 4)",
    TEMPLATE + "a: {{ 1 / 0 }}\n": "fails to render (line 3)",
    JINJA + "runcmd: [hunter2]\n": "does not go on with",
    JINJA + "#include\nfile:///hunter2\n": "does not go on with",
    JINJA + '#cloud-config-jsonp\n[{"op": "add", "path": "/a", "value": 1}]': "does not go on with",
    JINJA + "{{ '' }}\n#!/bin/sh\nhunter2\n": "does not begin with #!",
    f"## template: jinja2\n{CONFIG}a: hunter2\n": "not a Jinja template that cloud-init can",
    "#cloud-config-jsonp\n[hunter2]": "not valid JSON (line 2)",
    "#cloud-config-archive\n- 'a: b: hunter2'\n": "entry 1 of it is not valid YAML (line 1)",
    multipart(("text/x-shellscript", b"hunter2\n")).decode(): "does not begin with #!",
    multipart(("text/x-shellscrpt", b"#!/bin/hunter2\n")).decode(): "probably a mistake for",
}
# Only some releases of cloud-init can run these.
DEPENDS_ON_THE_RELEASE = [
    f"{CONFIG}runcmd:\n- hunter2\n-\n",
    f"{CONFIG}runcmd: [!!python/unicode hunter2]\n",
    TEMPLATE + "a: {% do [] %}1\n",
    TEMPLATE + "a: {{ ds.meta_data.placement.availability_zone.upper() }}\n",
    multipart(("text/jinja2", b"#cloud-config\na: 1\n")).decode(),
    multipart(("text/x-shellscript-per-boot", b"#!/bin/true\n")).decode(),
    JINJA + "#cloud-boothook\n#!/bin/true\n",
]
CLUSTER_API = samples.kubeadm(100).decode()
ACCEPTED = [
    CLUSTER_API,
    f'{CONFIG}a: &a {{runcmd: [[sleep, 5]]}}\n<<: *a\nb: "\\ud83d\\ude00"\n',
    TEMPLATE + "runcmd: {{ ['a', v1.region] | tojson }}\n",
    TEMPLATE + "{% if v1 %}\na: [\n{% else %}\na: {\n{% endif %}\n  ]\n",
    JINJA + "{% if not v1 %}\n#cloud-config\na: 1\n{% endif %}",
    JINJA + "{% if v1 %}\n#!/bin/sh\n{% endif %}\necho {{ v1.region }}\n",
    "#cloud-config-archive\n# nothing yet\n",
    f"#cloud-config-archive\n{json.dumps([CLUSTER_API, 'a: 1'])}",
    '#cloud-config-jsonp\n[{"op": "add", "path": "/a", "value": 1}]',
    multipart(*(("text/cloud-config", text) for text in (b"runcmd:", b"runcmd: [a]"))).decode(),
]
# cloud-init complains of these, but they have nothing that it could quote or skip.
EMPTY = [f"{CONFIG}---\n", f"{CONFIG}a: hunter2\nbootcmd:\n"]


def test_the_check_agrees_with_cloud_init(launch, release):
    machine = launch(b"#!/bin/true\n", release)
    assert_clean(machine.boot())
    payloads = [*REFUSED, *DEPENDS_ON_THE_RELEASE, *ACCEPTED, *EMPTY]
    machine.write("/root/payloads.json", json.dumps({text: text for text in payloads}))
    machine.write("/root/compare.py", Path(__file__).with_name("compare_checks.py").read_text())
    results = json.loads(machine.run("python3 /root/compare.py /root/payloads.json").stdout)

    for text in EMPTY:
        result = results.pop(text)
        assert (result["refusal"], "hunter2" in str(result["complaints"])) == (None, False)
    for text, result in results.items():
        assert bool(result["refusal"]) == bool(result["complaints"]), (text, result)
        assert "hunter2" not in (result["refusal"] or "")
    for text, words in REFUSED.items():
        assert words in results[text]["refusal"], text
    assert [text for text in ACCEPTED if results[text]["refusal"]] == []
    assert results[CLUSTER_API]["parsed_again"] == 0
    # cloud-init 20.4 gives a template fewer variables, so it renders that again.
    assert results[CLUSTER_API]["rendered_again"] == (release == "bullseye")


@on_both_images
def test_malformed_yaml_is_named_and_never_quoted(launch, stub, release):
    """Each boot ends with a search for the canary, which is on the faulty line."""
    machine = launch(stub(BROKEN), release)
    boot = machine.boot()
    assert_failed(machine, boot, "bad-user-data", "the payload is not valid YAML (line 4)")
    assert machine.gate().returncode == 1
    assert machine.holders_of(CANARY) == []


@on_both_images
def test_a_boothook_may_give_a_template_its_variables(launch, aws, stub):
    edit = """sed -i '1s/{/{"site": {"name": "a"},/' /run/cloud-init/instance-data-sensitive.json"""
    template = f"{JINJA}#!/bin/sh\necho {{{{ site.name }}}} >>{JOINED}\n"
    boothook = ("text/cloud-boothook", f"#!/bin/sh\n{edit}\n".encode())
    machine = launch(stub(multipart(boothook, ("text/jinja2", template.encode()))))
    assert_joined(machine, machine.boot(), "a\n")


def test_a_payload_that_the_last_release_ran_still_boots(launch, aws):
    """A stock image's user-data pins its code, so there is no upgrade to test on one."""
    faulty = ("text/cloud-config", b"#cloud-config\na: b: c\n")
    payload = multipart(faulty, ("text/cloud-boothook", samples.script("booted")))
    machine = launch(samples.capa(aws, payload), package=released.package("0.4.0"))
    assert machine.boot().report["state"] == "delivered"
    machine.install()
    assert machine.boot().report["state"] == "delivered"
    assert (machine.read(JOINED), aws.names()) == ("booted\n" * 2, [])
