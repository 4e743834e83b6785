"""How the loader fetches its archive, in this process. tests/boot runs it under cloud-init."""

import ssl
import threading
from types import SimpleNamespace
from urllib import request

import pytest

from ec2secrets.loading import part_handler
from ec2secrets.loading.part_handler import LoaderError

PREFIX = "ec2secrets-code/test"
CHUNKS = [b"first", b"second", b"third"]


@pytest.fixture(autouse=True)
def notices(aws, monkeypatch):
    """Store an archive, and return the list that takes the place of the console."""
    code = {"region": "us-east-1", "suffix": "invalid", "prefix": PREFIX, "chunks": len(CHUNKS)}
    for number, chunk in enumerate(CHUNKS):
        aws.put("secretsmanager", f"{PREFIX}-{number}", chunk)
    lines = []
    monkeypatch.setattr(part_handler, "CODE", code)
    monkeypatch.setattr(part_handler, "faults", ["no answer"])
    monkeypatch.setattr(part_handler, "log_and_console", lambda line, level: lines.append(line))
    monkeypatch.setattr(part_handler, "random", SimpleNamespace(uniform=lambda low, high: 0.02))
    return lines


@pytest.fixture
def fetch(node, aws):
    def run(**settings):
        settings = {"endpoint_url": aws.url, "deadline_seconds": 20, **settings}
        return part_handler.fetch_with_retries(node.imds.url, settings)

    return run


def numbers_asked_for(aws):
    return sorted(int(call.name.rpartition("-")[2]) for call in aws.code_calls)


def assert_the_worker_ends():
    for thread in threading.enumerate():
        if thread.name.endswith("(run)"):
            thread.join(10)
            assert not thread.is_alive()


def test_each_chunk_is_asked_for_once_and_all_at_the_same_time(fetch, aws, notices):
    all_are_waiting = threading.Barrier(len(CHUNKS))

    def wait_for_the_others(call):
        all_are_waiting.wait(15)

    aws.code_fault = wait_for_the_others
    assert (fetch(), numbers_asked_for(aws), notices) == (b"".join(CHUNKS), [0, 1, 2], [])


def test_the_versions_that_the_loader_names_are_fetched_after_newer_ones_are_stored(fetch, aws):
    names = [f"{PREFIX}-{number}" for number in range(len(CHUNKS))]
    replies = [aws.admin("secretsmanager", "GetSecretValue", SecretId=name) for name in names]
    part_handler.CODE["version_ids"] = [reply["VersionId"] for reply in replies]
    for name in names:
        aws.admin("secretsmanager", "PutSecretValue", SecretId=name, SecretBinary="bmV3ZXI=")
    assert fetch() == b"".join(CHUNKS)


@pytest.mark.parametrize(
    "fault", ["ThrottlingException", "InternalServiceError", "reset", "garbage"]
)
def test_a_retry_asks_only_for_the_chunk_that_failed(fetch, aws, fault):
    faults = {f"{PREFIX}-1": fault}
    aws.code_fault = lambda call: faults.pop(call.name, None)
    assert (fetch(), numbers_asked_for(aws)) == (b"".join(CHUNKS), [0, 1, 1, 2])


@pytest.mark.parametrize(
    ("fault", "said"),
    [("AccessDeniedException", "AccessDeniedException"), ("reset", "RemoteDisconnected")],
)
def test_at_the_deadline_it_names_the_last_fault_and_stops_calling(fetch, aws, fault, said):
    aws.code_fault = lambda call: fault if call.name.endswith("-2") else None
    with pytest.raises(LoaderError) as raised:
        fetch(deadline_seconds="2.5")
    cause, _, code = raised.value.args
    assert cause == f"cannot get {PREFIX} in us-east-1: {said} (gave up after 2.5 s)"
    assert code == "no-code"
    assert_the_worker_ends()


def test_the_deadline_holds_while_a_call_hangs(fetch, aws):
    may_answer = threading.Event()
    aws.code_fault = lambda call: may_answer.wait(30) and "reset"
    with pytest.raises(LoaderError, match=r"no answer \(gave up after 0.3 s\)"):
        fetch(deadline_seconds=0.3)
    may_answer.set()
    assert_the_worker_ends()


def test_the_endpoint_of_secrets_manager_wins_over_the_general_one(fetch, node, aws):
    found = fetch(endpoint_url=node.imds.url, secretsmanager_endpoint_url=f"{aws.url}/")
    assert found == b"".join(CHUNKS)


@pytest.mark.parametrize(
    ("fips", "service"),
    [(True, "-fips"), ("true", "-fips"), (False, ""), ("false", ""), (None, "")],
)
def test_the_default_endpoint(node, monkeypatch, fips, service):
    urls = []

    def stop_before_the_call(service, region, url, *_):
        urls.append(url)
        raise LookupError

    monkeypatch.setattr(part_handler, "sign", stop_before_the_call)
    part_handler.fetch_missing_chunks(node.imds.url, {"use_fips_endpoint": fips}, [b""])
    assert urls == [f"https://secretsmanager{service}.us-east-1.invalid"]


def handlers(**settings):
    return {type(each): each for each in part_handler.make_opener(settings).handlers}


def test_the_client_verifies_tls_and_follows_no_redirect():
    found = handlers()
    context = found[request.HTTPSHandler]._context
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert context.minimum_version == ssl.TLSVersion.TLSv1_2
    assert set(found) == {request.HTTPHandler, request.HTTPSHandler}


def test_only_https_goes_through_a_proxy_and_the_setting_wins(monkeypatch):
    for name in ("http_proxy", "https_proxy"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    assert handlers()[request.ProxyHandler].proxies == {"https": "http://127.0.0.1:1"}
    from_setting = handlers(https_proxy="http://127.0.0.1:2")[request.ProxyHandler]
    assert from_setting.proxies == {"https": "http://127.0.0.1:2"}
