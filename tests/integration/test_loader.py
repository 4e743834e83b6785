"""`loader`, `publish --loader`, and what the other commands make of the code."""

import base64
import email
import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import ec2secrets
from ec2secrets.errors import Failure
from ec2secrets.publishing import archive
from tests.sandbox import node, samples
from tests.sandbox.samples import multipart
from tests.sandbox.stock import long_script
from tests.support.awkward_text import AWKWARD_COMMENTS

SCRIPT = "#!/bin/sh\n# ec2secrets-file a parameter=/a\ncat /run/ec2secrets/secrets/a\n"


@pytest.fixture(autouse=True)
def account(aws, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", aws.url)


def code_names(aws):
    return [name for name in aws.names(with_code=True) if name not in aws.names()]


def refusal(function, *arguments, **options):
    with pytest.raises(Failure) as raised:
        function(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("options", [{}, {"keep": True, "prefix": "prod/web"}])
def test_a_stub_with_the_loader_is_at_most_9000_bytes(options):
    options = {"loader": True, "region": "ap-southeast-2", **options}
    stub = ec2secrets.publish(samples.kubeadm(), **options).user_data
    assert len(stub) <= 9000


def test_two_at_once_store_the_code_once_and_print_the_same(aws):
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: ec2secrets.loader(SCRIPT), range(2))
    assert first == second
    inspection = ec2secrets.inspect(first.user_data)
    assert inspection.warnings == ()
    code = inspection.code
    assert code_names(aws) == [code.chunk_name(number) for number in range(code.chunks)]
    assert code.prefix == f"ec2secrets-code/{ec2secrets.__version__}/{code.sha256[:16]}"


@pytest.mark.parametrize(
    "saved", [SCRIPT, "\ufeff" + SCRIPT, SCRIPT.replace("\n", "\r\n"), "\n" + SCRIPT]
)
def test_the_command_takes_a_file_as_people_save_it(cli, tmp_path, saved):
    (tmp_path / "user-data").write_bytes(saved.encode())
    status, output, errors = cli("loader", "user-data")
    loader, guard, script = node.received(output)
    assert (guard.kind, b"the loader did not run" in guard.body) == ("text/cloud-boothook", True)
    assert (status, errors, script.body) == (0, "", SCRIPT.encode())
    assert (loader.kind, loader.body) == ("text/part-handler", cli("loader", "--part")[1])


@pytest.mark.parametrize(
    "arguments", [[], *(["--part", word] for word in ("a", "--base64", "--gzip", "--set=a"))]
)
def test_bad_arguments(cli, aws, arguments):
    status, output, errors = cli("loader", *arguments)
    assert (status, output, "[bad-argument]" in errors, code_names(aws)) == (1, b"", True, [])


def test_nothing_is_stored_for_user_data_that_is_refused(aws):
    assert refusal(ec2secrets.loader, SCRIPT + "#" * 9500).code == "too-large"
    assert "needs base64=True" in refusal(ec2secrets.loader, SCRIPT, gzip=True).cause
    proxy = {"https_proxy": "http://me:word@proxy:3128"}
    assert refusal(ec2secrets.loader, SCRIPT, settings=proxy).code == "bad-setting"
    late = SCRIPT + "# ec2secrets-set deadline_seconds=9\n"
    assert "would read too late" in refusal(ec2secrets.publish, late, loader=True).cause
    assert aws.names(with_code=True) == []


@pytest.mark.parametrize("ending", ["", AWKWARD_COMMENTS], ids=["ASCII", "not ASCII"])
def test_gzip_takes_a_long_script(cli, tmp_path, ending):
    script = long_script() + ending.encode()
    (tmp_path / "long.sh").write_bytes(script)
    status, output, errors = cli("loader", "long.sh")
    assert (status, output) == (1, b"")
    assert [word for word in ("--gzip", "--keep", "[too-large]") if word not in errors] == []

    status, output, errors = cli("loader", "--gzip", "long.sh")
    assert (status, errors, len(output) <= 16384) == (0, "", True)
    assert node.received(gzip.decompress(output))[-1].body == script
    assert base64.b64decode(cli("loader", "--gzip", "--base64", "long.sh")[1]) == output
    assert output[4:8] == bytes(4)  # gzip's time stamp, which would make each run's output differ
    assert ec2secrets.inspect(output).code == archive.pointer("us-east-1")


def in_base64(kind, body):
    """Return MIME's headers and body for one part."""
    headers = f"Content-Type: {kind}\nContent-Transfer-Encoding: base64\n\n"
    return headers + base64.encodebytes(body).decode()


def document_of(*entities):
    body = "".join(f"--edge\n{entity}\n" for entity in entities)
    return f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="edge"\n\n{body}--edge--\n'


def test_gzip_takes_a_long_script_that_came_in_base64():
    document = document_of(in_base64("text/x-shellscript", long_script()))
    user_data = base64.b64decode(ec2secrets.loader(document, gzip=True, base64=True).user_data)
    assert node.received(gzip.decompress(user_data))[-1].body == long_script()


@pytest.mark.parametrize(
    ("other_part", "top_level_type"),
    [
        ("Content-Type: text/part-handler\n\n#part-handler\npass\n", "multipart/mixed"),
        ("Content-Type: text/x-shellscript\n\n#!/bin/true\n", "text/x-mine"),
    ],
    ids=["with a part handler", "without one"],
)
def test_an_encoded_part_of_unknown_type_is_nested_only_for_a_handler(other_part, top_level_type):
    document = document_of(other_part, in_base64("text/x-mine", b"my own data\n"))
    last = email.message_from_string(ec2secrets.loader(document).user_data).get_payload()[-1]
    assert last.get_content_type() == top_level_type
    (mine,) = [each for each in last.walk() if each.get_content_type() == "text/x-mine"]
    assert mine.get_payload(decode=True) == b"my own data\n"


def test_what_gzip_cannot_fit_is_sent_to_a_kept_payload(aws):
    script = SCRIPT + "# " + random.Random(1).randbytes(16384).hex()
    failure = refusal(ec2secrets.loader, script, gzip=True, base64=True)
    assert (failure.code, code_names(aws)) == ("too-large", [])
    assert ("--keep" in failure.remedy, "--gzip" in failure.remedy) == (True, False)


def test_a_warning_when_text_leaves_under_3_kb_for_eks():
    room = 16384 - 3072 - len(ec2secrets.loader(SCRIPT).user_data)
    assert ec2secrets.loader(SCRIPT + "#" * (room - 1) + "\n").warnings == ()
    too_long = SCRIPT + "#" * room + "\n"
    (warning,) = ec2secrets.loader(too_long).warnings
    assert "13,313 of EC2's 16,384 bytes" in warning
    assert ec2secrets.loader(too_long, gzip=True, base64=True).warnings == ()


def test_code_from_another_compressor_is_accepted_and_completed(aws):
    code = archive.pointer(aws.region)
    name, chunk = next(iter(archive.chunks(code).items()))
    aws.put("secretsmanager", name, gzip.compress(gzip.decompress(chunk), 4))
    user_data = ec2secrets.loader("#!/bin/true\n").user_data
    assert code_names(aws) == list(archive.chunks(code))
    assert ec2secrets.inspect(user_data, online=True).online.faults == ()


def test_the_policy_covers_the_failover_region_for_references_only():
    made = ec2secrets.loader(SCRIPT, settings={"failover_region": "us-west-2"})
    assert "\n# ec2secrets-set failover_region=us-west-2\n" in made.part
    arns = [arn for each in json.loads(made.iam_policy)["Statement"] for arn in each["Resource"]]
    assert [arn for arn in arns if ":us-west-2:" in arn] == ["arn:aws:ssm:us-west-2:*:parameter/a"]


def test_a_public_include_is_refused(aws):
    include = "#include\nhttps://example.com/script\n"
    assert refusal(ec2secrets.loader, include).code == "misplaced-loader"
    public = refusal(ec2secrets.publish, SCRIPT, loader=True, public=[include])
    assert (public.code, aws.names(with_code=True)) == ("misplaced-loader", [])
    stub = ec2secrets.publish(include, loader=True).user_data.encode()
    wrapped = multipart(stub, ("text/x-include-url", include.encode()))
    assert refusal(ec2secrets.inspect, wrapped).code == "misplaced-loader"


def test_a_second_loader_is_refused():
    assert (
        "a loader already" in refusal(ec2secrets.loader, ec2secrets.loader(SCRIPT).user_data).cause
    )


def test_inspect_explains_it(cli, tmp_path):
    options = {"loader": True, "settings": {"forget_after_boot": True}}
    published = ec2secrets.publish(samples.script("x"), **options)
    (tmp_path / "stub").write_text(published.user_data)
    status, output, errors = cli("inspect", "stub")
    assert (status, errors) == (0, "")
    for words in ("the loader, which fetches", "ec2secrets-code/", "forget_after_boot: True"):
        assert words in output.decode()
    found = json.loads(cli("inspect", "--json", "stub")[1])
    assert (found["settings"], found["code"]["keep"]) == ({"forget_after_boot": True}, True)
    assert found["iam_policy"] == json.loads(published.iam_policy)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda stub: b"#!/bin/bash\n" + stub,
        lambda stub: multipart(("text/cloud-boothook", b"#!/bin/true\n"), stub),
    ],
    ids=["under CDK's line", "below a boothook"],
)
def test_inspect_refuses_a_wrapping_in_which_it_cannot_work(wrap):
    stub = ec2secrets.publish(samples.script("x"), loader=True).user_data.encode()
    assert refusal(ec2secrets.inspect, wrap(stub)).code == "misplaced-loader"


def test_code_that_has_changed_or_is_missing(aws):
    user_data = ec2secrets.loader("#!/bin/true\n").user_data

    def faults():
        return [each.code for each in ec2secrets.inspect(user_data, online=True).online.faults]

    assert faults() == []
    name = code_names(aws)[0]
    aws.take("secretsmanager", name)
    assert faults() == ["not-found"]
    aws.put("secretsmanager", name, b"other code")
    assert faults() == ["corrupt-code"]
    assert refusal(ec2secrets.publish, samples.script("x"), loader=True).code == "corrupt-code"
    assert aws.names() == []


def test_only_delete_by_prefix_takes_the_code(cli, aws):
    stub = ec2secrets.publish(samples.script("x"), loader=True).user_data
    prefix, stored = ec2secrets.inspect(stub).code.prefix, code_names(aws)
    assert prefix in cli("list")[1].decode()
    assert cli("sweep", "--older-than", "0s", "--capa", "--yes")[0] == 0
    ec2secrets.delete(stub)
    assert (aws.names(), code_names(aws)) == ([], stored)
    assert (cli("delete", "--prefix", prefix)[0], code_names(aws)) == (0, [])
