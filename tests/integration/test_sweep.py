"""`list`, `sweep` and `delete --prefix`. The stores are filled without the product's help."""

import json
import re
import signal
import time

import pytest

from ec2secrets.publishing import account
from ec2secrets.publishing.stores import STORES
from tests.sandbox import commands, samples
from tests.sandbox.node import stub_in

HOUR = 3600
HEX = "0123456789abcdef" * 2
UUID = "8f0e4a52-6c1d-4b7e-9a35-000000000012"
CAPA_TAGS = {
    "Name": "machine",
    "kubernetes.io/cluster/one": "owned",
    "sigs.k8s.io/cluster-api-provider-aws/cluster/one": "owned",
    "sigs.k8s.io/cluster-api-provider-aws/role": "node",
}
LIST_CALLS = {"secretsmanager": "ListSecrets", "ssm": "DescribeParameters"}
DELETE_CALLS = {"secretsmanager": "DeleteSecret", "ssm": "DeleteParameter"}
SWEEP = ("sweep", "--older-than", "24h", "--yes")
one_store = pytest.mark.parametrize("shelf", ["secretsmanager"], indirect=True)


class Shelf:
    """One store, whose list replies give the ages that a test asks for."""

    def __init__(self, aws, cli, store):
        self.aws, self.cli, self.store = aws, cli, store
        self.root, self.separator = ("/", "/") if store == "ssm" else ("", "-")
        self.capa_prefix = f"{self.root or 'aws.'}cluster.x-k8s.io/{UUID}"
        self.hours = {}  # None stands for no date
        self.unlisted = []
        self._handle = aws.backend.handle
        aws.backend.handle = self._with_ages

    def _with_ages(self, *request):
        status, body, kind = self._handle(*request)
        reply = json.loads(body or "{}")
        items = reply.get("SecretList") or reply.get("Parameters") or []
        items[:] = [item for item in items if item["Name"] not in self.unlisted]
        for item in items:
            date = "LastModifiedDate" if self.store == "ssm" else "CreatedDate"
            item.pop(date, None)
            if (hours := self.hours.get(item["Name"], 0)) is not None:
                item[date] = time.time() - hours * HOUR
        return status, json.dumps(reply).encode(), kind

    def whole(self, prefix):
        return prefix if "cluster.x-k8s.io" in prefix else self.root + prefix

    def put(self, prefix, number, description=None, tags=None, hours=48):
        name = f"{self.whole(prefix)}{self.separator}{number}"
        more = {"Name": name}
        if description:
            more["Description"] = description
        if tags:
            more["Tags"] = [{"Key": key, "Value": value} for key, value in tags.items()]
        if self.store == "ssm":
            self.aws.admin("ssm", "PutParameter", Value="x", Type="SecureString", **more)
        else:
            self.aws.admin("secretsmanager", "CreateSecret", SecretString="x", **more)
        self.hours[name] = hours
        return name

    def mark(self, prefix, use="one-time", chunks=2):
        return f"ec2secrets {use} payload: chunks={chunks} prefix={self.whole(prefix)}"

    def ours(self, prefix, use="one-time", chunks=2, hours=48):
        mark = self.mark(prefix, use, chunks)
        return [self.put(prefix, number, mark, hours=hours) for number in range(chunks)]

    def capas(self, hours=48):
        return [self.put(self.capa_prefix, n, tags=CAPA_TAGS, hours=hours) for n in range(2)]

    def run(self, *arguments):
        status, output, errors = self.cli(*arguments, "--store", self.store)
        return status, output.decode(), errors

    def rows(self):
        rows = json.loads(self.run("list", "--json")[1])
        return {row["prefix"]: (row["chunks"], row["use"], row["writer"]) for row in rows}

    def fail_deletes_of(self, name, fault):
        self.aws.fault = lambda call: fault if name in call.address else None


@pytest.fixture(params=STORES)
def shelf(request, aws, cli):
    return Shelf(aws, cli, request.param)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Record each pause, botocore's included, and do not take it."""
    taken = []
    monkeypatch.setattr(account.time, "sleep", taken.append)
    return taken


@pytest.mark.parametrize(("options", "use"), [((), "one-time"), (("--keep",), "kept")])
def test_publish_marks_its_chunks_in_the_call_that_creates_them(shelf, aws, options, use):
    stub = shelf.cli("publish", "a", "--store", shelf.store, *options, a=b"#!/bin/sh\n")[1]
    assert aws.operations() in (["CreateSecret"], ["PutParameter"])
    assert shelf.rows() == {stub_in(stub).pointer.prefix: (1, use, "ec2secrets")}


def test_list_has_a_row_for_each_payload_and_none_for_other_secrets(shelf):
    shelf.ours("once", chunks=3)
    shelf.ours("shared", "kept")
    shelf.capas()
    shelf.put(f"ec2secrets/{HEX}", 0)
    shelf.put(f"team/nodes/{HEX}", 0)
    shelf.put("prod/database", 0)
    shelf.put("ec2secrets/token", 0, "The token for our CI")
    assert shelf.rows() == {
        shelf.whole("once"): (3, "one-time", "ec2secrets"),
        shelf.whole("shared"): (2, "kept", "ec2secrets"),
        shelf.capa_prefix: (2, "one-time", "capa"),
        shelf.whole(f"ec2secrets/{HEX}"): (1, "unknown", "unknown"),
        shelf.whole(f"team/nodes/{HEX}"): (1, "unknown", "unknown"),
    }


@one_store
def test_the_table_has_the_oldest_first(shelf):
    shelf.ours("a", hours=-1)  # our clock is behind
    shelf.ours("b", hours=1.51)
    shelf.ours("shared/nodes", "kept", hours=24 * 400.5)
    shelf.ours("d", chunks=1, hours=47.5)
    assert shelf.run("list")[1].splitlines() == [
        "PREFIX        CHUNKS    AGE  USE       WRITER",
        "shared/nodes       2   400d  kept      ec2secrets",
        "d                  1    47h  one-time  ec2secrets",
        "b                  2    90m  one-time  ec2secrets",
        "a                  2     0s  one-time  ec2secrets",
    ]


def test_json_gives_the_place_and_the_age(shelf, aws):
    aws.region = "eu-west-1"
    shelf.ours("a", hours=2)
    (row,) = json.loads(shelf.run("list", "--json", "--region", "eu-west-1")[1])
    assert (row["store"], row["region"]) == (shelf.store, "eu-west-1")
    assert row["age_seconds"] == pytest.approx(2 * HOUR, abs=60)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", row["created"])


def test_an_empty_store_is_named(cli):
    assert cli("list") == (0, b"There is no payload in secretsmanager in us-east-1.\n", "")
    assert cli("list", "--json") == (0, b"[]\n", "")
    assert cli(*SWEEP) == (0, b"There is nothing to sweep from secretsmanager in us-east-1.\n", "")


def test_a_payload_that_spans_pages_is_one_row(shelf, aws):
    chunks = 12 if shelf.store == "ssm" else 102  # moto's pages hold 10 parameters
    shelf.ours("long", chunks=chunks)
    assert shelf.rows() == {shelf.whole("long"): (chunks, "one-time", "ec2secrets")}
    assert len(aws.calls) > 1


def test_an_empty_page_with_a_token_is_not_the_end(shelf, aws):
    shelf.ours("a")
    handle = aws.backend.handle

    def empty_page_first(method, path, headers, body):
        asked = json.loads(body)
        if asked.pop("NextToken", None) != "more":
            return 200, b'{"NextToken": "more"}', "application/json"
        headers = {name: value for name, value in headers.items() if name != "Content-Length"}
        return handle(method, path, headers, json.dumps(asked).encode())

    aws.backend.handle = empty_page_first
    assert list(shelf.rows()) == [shelf.whole("a")]


def test_a_throttled_list_is_tried_again(shelf, aws):
    shelf.ours("a")
    aws.fault = lambda call: "ThrottlingException" if len(aws.calls) <= 3 else None
    assert list(shelf.rows()) == [shelf.whole("a")]


@pytest.mark.parametrize("shelf", ["ssm"], indirect=True)
@pytest.mark.parametrize("code", ["ThrottlingException", "AccessDeniedException"])
def test_a_list_that_breaks_off_deletes_nothing(shelf, aws, code):
    names = shelf.ours("a") + shelf.ours("b", chunks=9)
    aws.fault = lambda call: code if len(aws.calls) > 2 else None
    status, output, errors = shelf.run(*SWEEP)
    assert (status, output) == (1, "")
    assert f"ssm:DescribeParameters in us-east-1 failed: {code}" in errors
    assert aws.names() == names


@one_store
def test_a_name_with_a_control_character_is_no_chunk(shelf):
    shelf.ours("ec2secrets/\x1b[2J")
    shelf.put("a", "0\n", shelf.mark("a"))
    assert shelf.rows() == {}


@one_store
def test_a_secret_that_is_scheduled_for_deletion_keeps_its_recovery_window(shelf, aws):
    scheduled, _ = shelf.ours("a")
    aws.admin("secretsmanager", "DeleteSecret", SecretId=scheduled, RecoveryWindowInDays=7)
    assert shelf.run(*SWEEP)[0] == 0
    assert aws.names() == [scheduled]


def test_without_yes_a_sweep_only_shows(shelf, aws):
    shelf.ours("old")
    shelf.ours("new", hours=23)
    shelf.ours("shared", "kept")
    shelf.capas()
    status, output, _ = shelf.run("sweep", "--older-than", "24h")
    _, row, left_alone, advice = output.splitlines()
    assert status == 0
    assert row.split()[0] == shelf.whole("old")
    assert left_alone == "Left alone: 1 CAPA's (see --capa), 1 kept, 1 too young."
    assert "Add --yes" in advice
    assert set(aws.operations()) == {LIST_CALLS[shelf.store]}


def test_a_sweep_takes_only_old_one_time_payloads_and_reads_no_value(shelf, aws):
    shelf.ours("a", hours=25)
    shelf.ours("b")
    staying = [*shelf.ours("new", hours=23), *shelf.ours("shared", "kept"), *shelf.capas()]
    status, output, errors = shelf.run(*SWEEP)
    assert (status, errors) == (0, "")
    assert output.splitlines()[-3:] == [
        f"[1/2] deleted {shelf.whole('b')}",
        f"[2/2] deleted {shelf.whole('a')}",
        "2 of 2 payloads are gone.",
    ]
    assert aws.names() == sorted(staying)
    assert set(aws.operations()) == {LIST_CALLS[shelf.store], DELETE_CALLS[shelf.store]}


def test_capas_payloads_are_swept_on_request(shelf, aws):
    shelf.capas()
    shelf.ours("a")
    assert shelf.run(*SWEEP, "--capa")[0] == 0
    assert aws.names() == []


# Each chunk is (number, description, tags, hours). A description in ONCE or KEPT is a mark.
ONCE, KEPT = {"use": "one-time"}, {"use": "kept"}
NEVER_SWEPT = {
    "released": (f"ec2secrets/{HEX}", [(0, None, None, 48)]),
    "named like ours": (f"ec2secrets/{HEX}", [(0, "Ours, not ec2secrets'", None, 48)]),
    "a copy under another name": (
        "backup",
        [(0, "ec2secrets one-time payload: chunks=1 prefix=a", None, 48)],
    ),
    "a number that no chunk has": ("a", [("01", ONCE, None, 48), (2, ONCE, None, 48)]),
    "one chunk is kept": ("a", [(0, ONCE, None, 48), (1, KEPT, None, 48)]),
    "one chunk is unmarked": ("a", [(0, ONCE, None, 48), (1, None, None, 48)]),
    "one chunk has a note": ("a", [(0, ONCE, None, 48), (1, "Do not delete", None, 48)]),
    "one chunk is young": ("a", [(0, ONCE, None, 1), (1, ONCE, None, 48)]),
    "CAPA's name without its tag": (None, [(0, None, None, 48)]),
    "CAPA's tag without its name": ("prod/database", [(0, None, CAPA_TAGS, 48)]),
    "CAPA's with a note": (None, [(0, None, CAPA_TAGS, 48), (1, "Evidence", CAPA_TAGS, 48)]),
    "CAPA's and young": (None, [(0, None, CAPA_TAGS, 1)]),
    "kept, with CAPA's name and tag": (None, [(0, KEPT, CAPA_TAGS, 48)]),
}


@pytest.mark.parametrize("case", NEVER_SWEPT)
def test_never_swept(shelf, aws, case):
    prefix, chunks = NEVER_SWEPT[case]
    prefix = prefix or shelf.capa_prefix
    for number, description, tags, hours in chunks:
        if description in (ONCE, KEPT):
            description = shelf.mark(prefix, **description)
        shelf.put(prefix, number, description, tags, hours)
    assert "There is nothing to sweep" in shelf.run(*SWEEP, "--capa")[1]
    assert len(aws.names()) == len(chunks)


@pytest.mark.parametrize("command", [SWEEP, ("delete", "--prefix", "a")], ids=["sweep", "delete"])
def test_neighbours_of_a_payload_stay(shelf, aws, command):
    shelf.ours("a")
    neighbours = [
        shelf.put("a", 2),
        shelf.put("a", "password"),
        *shelf.ours("ab", "kept"),
        *shelf.ours(f"a{shelf.separator}1", "kept"),
    ]
    assert shelf.run(*command)[0] == 0
    assert aws.names() == sorted(neighbours)


@pytest.mark.parametrize("number", [0, 2], ids=["half written", "half deleted"])
def test_part_of_a_payload_is_swept(shelf, aws, number):
    shelf.put("a", number, shelf.mark("a", chunks=3))
    assert shelf.run(*SWEEP)[0] == 0
    assert aws.names() == []


@one_store
def test_a_secret_is_deleted_by_its_arn_which_a_later_one_of_that_name_lacks(shelf, aws):
    (name,) = shelf.ours("a", chunks=1)
    arn = aws.admin("secretsmanager", "DescribeSecret", SecretId=name)["ARN"]
    shelf.run(*SWEEP)
    assert aws.calls[-1].address == arn


def test_a_chunk_that_a_node_deletes_meanwhile_is_no_error(shelf):
    shelf.fail_deletes_of(shelf.ours("a")[0], STORES[shelf.store].not_found)
    assert shelf.run(*SWEEP)[0] == 0


def test_a_sweep_stays_within_the_rate_limit_across_payloads(shelf, aws, pauses, monkeypatch):
    shelf.ours("a")
    shelf.ours("b")
    monkeypatch.setattr(account.time, "monotonic", lambda: sum(pauses))
    shelf.run(*SWEEP)
    rate = {"ssm": 3, "secretsmanager": 50}[shelf.store]
    assert aws.names() == []
    assert min(b.time - a.time for a, b in zip(aws.calls, aws.calls[1:])) >= 1 / rate


@pytest.mark.parametrize("code", ["AccessDeniedException", "ThrottlingException"])
def test_a_sweep_names_what_is_left_and_goes_on(shelf, aws, code):
    stuck, _ = shelf.ours("first", hours=72)
    shelf.ours("second")
    shelf.fail_deletes_of(stuck, code)
    status, output, errors = shelf.run(*SWEEP)
    assert status == 1
    assert re.findall(rf"could not remove (\S+): .* failed: {code}", errors) == [stuck]
    assert aws.names() == [stuck]
    assert output.endswith("1 of 2 payloads are gone.\n")


@one_store
def test_a_store_that_is_out_of_reach_ends_the_sweep(shelf, aws):
    names = shelf.ours("first", hours=72) + shelf.ours("second")
    shelf.fail_deletes_of("arn:", "reset")
    status, _, errors = shelf.run(*SWEEP)
    assert status == 1
    assert re.findall(r"could not remove (\S+):", errors) == names
    assert errors.count("not tried") == 3


@one_store
def test_ctrl_c_says_how_far_the_sweep_came_and_another_completes_it(shelf, aws):
    shelf.ours("first", hours=72)
    shelf.ours("second")

    def interrupt(call):
        if "second-1" in call.name:
            process.send_signal(signal.SIGINT)
            return "hang"
        return None

    aws.fault = interrupt
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # in case it is ignored
    process = commands.start(aws, *SWEEP)
    signal.signal(signal.SIGINT, handler)
    output, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (130, b"ec2secrets: interrupted\n")
    assert output.endswith(b"1 of 2 payloads are gone.\n")
    assert aws.names() == ["second-1"]

    aws.fault = lambda call: None
    assert shelf.run(*SWEEP)[0] == 0
    assert aws.names() == []


@one_store
@pytest.mark.parametrize(
    ("age", "chunks_left"),
    [("0s", 0), ("7100s", 0), ("119m", 0), ("121m", 2), ("1h", 0), ("1d", 2), ("999999999d", 2)],
)
def test_units_of_age(shelf, aws, age, chunks_left):
    shelf.ours("a", hours=2)
    assert shelf.run("sweep", "--older-than", age, "--yes")[0] == 0
    assert len(aws.names()) == chunks_left


@pytest.mark.parametrize(
    "age", ["", "24", "h", "-1h", "1.5h", "1M", "1w", "1h30m", "1 h", "1h\n", "²h", "9" * 99 + "d"]
)
def test_a_bad_age_is_refused_before_any_call(cli, aws, age):
    status, _, errors = cli("sweep", f"--older-than={age}", "--yes")
    assert (status, aws.calls) == (1, [])
    assert "--older-than must be a whole number followed by s, m, h or d" in errors


def test_delete_by_prefix_takes_any_payload_that_list_shows(shelf, aws):
    shelf.ours("shared", "kept", hours=0)
    shelf.capas()
    shelf.put(f"ec2secrets/{HEX}", 1)
    for prefix, (chunks, _, _) in shelf.rows().items():
        message = f"{chunks} of {chunks} chunks of {prefix} are gone\n"
        assert shelf.run("delete", "--prefix", prefix) == (0, message, "")
    assert aws.names() == []
    assert set(aws.operations()) == {LIST_CALLS[shelf.store], DELETE_CALLS[shelf.store]}


def test_delete_by_prefix_leaves_an_unmarked_secret_among_marked_chunks(shelf, aws):
    shelf.put("a", 0, shelf.mark("a"))
    other = shelf.put("a", 1)
    assert shelf.run("delete", "--prefix", "a")[0] == 0
    assert aws.names() == [other]


@one_store
@pytest.mark.parametrize("prefix", ["", "ec2secrets", "ec2secrets/", "prod/database", "\x1b[2J"])
def test_delete_refuses_a_prefix_that_list_does_not_show(shelf, aws, prefix):
    names = [*shelf.ours("ec2secrets/a"), shelf.put("prod/database", 0)]
    status, _, errors = shelf.run("delete", "--prefix", prefix)
    assert status == 1
    assert "no payload in secretsmanager in us-east-1 has the prefix" in errors
    assert "\x1b" not in errors
    assert aws.names() == names


def test_delete_by_prefix_names_what_is_left(shelf):
    stuck, _ = shelf.ours("first")
    shelf.fail_deletes_of(stuck, "AccessDeniedException")
    status, _, errors = shelf.run("delete", "--prefix", "first")
    assert status == 1
    assert re.findall(r"could not remove (\S+):", errors) == [stuck]


@pytest.mark.parametrize("option", ["--store=ssm", "--region=eu-west-1", "--region="])
def test_delete_takes_no_other_place_than_the_stubs(cli, aws, option):
    status, _, errors = cli("delete", "stub", option, stub=samples.capa(aws))
    assert (status, aws.calls) == (1, [])
    assert "a stub names its own store and region" in errors


def test_delete_by_prefix_takes_the_chunks_that_the_list_does_not_show_yet(shelf, aws):
    shelf.unlisted = shelf.ours("a", chunks=3, hours=0)[1:]
    neighbour = shelf.put("a", 3)
    message = f"3 of 3 chunks of {shelf.whole('a')} are gone\n"
    assert shelf.run("delete", "--prefix", "a") == (0, message, "")
    shelf.unlisted = []
    assert aws.names() == [neighbour]


def test_an_unlisted_chunk_that_cannot_be_deleted_is_named(shelf):
    _, stuck = shelf.ours("a", hours=0)
    shelf.unlisted = [stuck]
    shelf.fail_deletes_of(stuck, "AccessDeniedException")
    status, output, errors = shelf.run("delete", "--prefix", "a")
    assert (status, output[:6]) == (1, "1 of 2")
    assert re.findall(r"could not remove (\S+):", errors) == [stuck]


@one_store
def test_a_name_that_an_old_payload_has_given_up_is_not_deleted(shelf, aws):
    shelf.put("a", 0, shelf.mark("a"))
    shelf.unlisted = [shelf.put("a", 1, hours=0)]
    assert shelf.run("delete", "--prefix", "a") == (0, "1 of 1 chunks of a are gone\n", "")
    shelf.unlisted = []
    assert aws.names() == ["a-1"]


@one_store
def test_a_sweep_leaves_a_payload_that_is_not_yet_listed_in_full(shelf, aws):
    shelf.unlisted = shelf.ours("a", hours=0)[1:]
    assert "1 not yet listed in full" in shelf.run("sweep", "--older-than", "0s", "--yes")[1]
    assert aws.operations() == ["ListSecrets"]


def test_a_payload_with_an_undated_chunk_is_listed_and_deleted_but_never_swept(shelf, aws):
    names = shelf.ours("a")
    shelf.hours[names[1]] = None
    shelf.ours("b")
    assert shelf.run("list")[1].splitlines()[-1].split()[:3] == [shelf.whole("a"), "2", "?"]
    _, row = json.loads(shelf.run("list", "--json")[1])
    assert (row["created"], row["age_seconds"]) == (None, None)

    assert "1 of unknown age" in shelf.run("sweep", "--older-than", "0s", "--yes")[1]
    assert aws.names() == names
    assert shelf.run("delete", "--prefix", "a")[0] == 0
    assert aws.names() == []


@pytest.mark.parametrize("body", [b"<html>hunter2</html>", b'{"Secret', b"", b"\xff"])
def test_a_reply_that_is_not_json_is_not_the_end_of_a_list(shelf, aws, body):
    pages = [b'{"NextToken": "more"}', body]
    aws.backend.handle = lambda *request: (200, pages.pop(0), "text/html")
    status, output, errors = shelf.run("list")
    assert (status, output) == (1, "")
    assert re.search(r"failed: the reply is not JSON.*\[no-answer\]", errors)
    assert "hunter2" not in errors


def test_a_reply_that_is_not_json_is_no_proof_of_a_write(shelf, aws):
    stub = shelf.cli("publish", "a", "--store", shelf.store, a=b"#!/bin/sh\n")[1]
    aws.backend.handle = lambda *request: (200, b"<html>", "text/html")
    for command in (("publish", "a", "--store", shelf.store), ("delete", "stub")):
        status, _, errors = shelf.cli(*command, stub=stub)
        assert status == 1
        assert "failed: the reply is not JSON" in errors


@pytest.mark.parametrize("option", ["--region", "--profile", "--endpoint-url"])
@pytest.mark.parametrize(
    "command", [("list",), SWEEP, ("delete", "--prefix", "a"), ("publish", "a")], ids=" ".join
)
def test_an_empty_option_is_not_taken_for_the_default(cli, aws, command, option):
    status, _, errors = cli(*command, option, "", a=b"#!/bin/sh\n")
    assert (status, aws.calls) == (1, [])
    assert re.search(rf"{option} is empty.*\[bad-argument\]", errors)
