"""The loader's text, checks and signer, and the archive. tests/boot runs them under cloud-init."""

import ast
import gzip
import hashlib
import json
import lzma
import runpy
import shutil
import subprocess
import sys

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest

from ec2secrets import paths, settings
from ec2secrets.aws import own_signing as signing
from ec2secrets.aws.metadata import Keys
from ec2secrets.aws.stores import STORES
from ec2secrets.loading import part_handler
from ec2secrets.node import handover
from ec2secrets.publishing import archive, loaders
from ec2secrets.usage import guide
from tests import loader_text
from tests.sandbox.machine import PACKAGE

CODE = archive.pointer("eu-west-1")
ARCHIVE = b"".join(archive.chunks(CODE).values())
COMMITTED = loader_text.COMMITTED.read_text()


def test_the_committed_text_is_current():
    """This compares statements, since each Python version spaces and quotes them its own way."""
    current = ast.dump(ast.parse(loader_text.text()))
    assert ast.dump(ast.parse(COMMITTED)) == current, "run `python -m tests.loader_text`"


def renamings(source, shortened):
    """Return each old name with its new one, and check that nothing else has changed."""
    pairs = set()
    for before, after in zip(ast.walk(source), ast.walk(shortened), strict=True):
        assert type(before) is type(after)
        for field, value in ast.iter_fields(before):
            if field == loader_text.NAME_FIELDS.get(type(before)):
                pairs.add((value, getattr(after, field)))
            elif not isinstance(value, (ast.AST, list)):
                assert getattr(after, field) == value
    return pairs


def test_shortening_changes_only_names_and_keeps_those_of_each_function_distinct():
    source, shortened = ast.parse(ast.unparse(loader_text.program())), ast.parse(COMMITTED)
    global_names = loader_text.global_names(source)
    shared = {pair for pair in renamings(source, shortened) if pair[0] in global_names}
    for pairs in [shared, *map(renamings, source.body, shortened.body)]:
        assert len(pairs) == len({old for old, _ in pairs}) == len({new for _, new in pairs})


def test_the_loader_keeps_the_rules_that_shortening_depends_on():
    nodes = list(ast.walk(loader_text.program()))
    functions = {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    own_calls = [call for call in calls if getattr(call.func, "id", None) in functions]
    assert [ast.unparse(call) for call in own_calls if call.keywords] == []
    # Python 3.12 may write a string inside an f-string in a way that 3.9 cannot read.
    fields = [ast.unparse(node.value) for node in nodes if isinstance(node, ast.FormattedValue)]
    assert [field for field in fields if "'" in field] == []


def test_the_loader_imports_only_the_standard_library():
    nodes = ast.parse(COMMITTED, feature_version=(3, 9)).body
    names = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert names <= sys.stdlib_module_names


def test_the_loader_repeats_its_paths_correctly():
    strings = {n.value for n in ast.walk(ast.parse(COMMITTED)) if isinstance(n, ast.Constant)}
    real = runpy.run_path(paths.__file__)  # conftest.py has redirected the imported module's
    names = ["STATUS", "ACTIVE_CONSOLES", "LOADER_CODE", "LOADER_COMMAND", "LOADER_SAVED_CODE"]
    assert {str(real[name]) for name in names} <= strings


def test_every_kind_of_failed_boot_saves_the_same_files_before_it_allows_a_login():
    assert handover.SAVE_LOGIN_FILES.startswith(f"mkdir -m700 {paths.BEFORE_LOGIN}&&")
    assert handover.SAVE_LOGIN_FILES in COMMITTED
    assert handover.SAVE_LOGIN_FILES.encode() in loaders.guard().body


def test_the_part_is_a_head_and_the_committed_text():
    line = "# ec2secrets-set offline_boot=true"
    fields = (
        f'"chunks":{CODE.chunks},"prefix":"{CODE.prefix}","region":"eu-west-1",'
        f'"sha256":"{CODE.sha256}","suffix":"amazonaws.com"'
    )
    head = f"#part-handler\n# ec2secrets-loader\n{line}\nCODE={{{fields}}}\n"
    assert loaders.part(CODE, [line]).body.decode() == head + COMMITTED


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("endpoint_url", "http://store.example"),
        ("secretsmanager_endpoint_url", "http://store.example"),
        ("secretsmanager_endpoint_url", "HTTP://store.example/https:"),
        ("ssm_endpoint_url", "store.example"),
        ("https_proxy", "http://me:word@proxy.example:3128"),
    ],
)
def test_user_data_may_not_give_a_plain_endpoint_or_a_password(name, value):
    with pytest.raises(part_handler.LoaderError) as raised:
        part_handler.combined_settings({name: value}, {})
    cause, _, code = raised.value.args
    assert (cause, code) == (f"setting {name} has a password, or is not https", "bad-setting")


def test_the_images_settings_win_and_every_setting_is_accepted():
    at_launch = dict.fromkeys(settings.Settings._fields, "https://launch.example")
    in_image = {"endpoint_url": "http://image.example", "ca_bundle": None}
    combined = part_handler.combined_settings(at_launch, {"datasource": {"Ec2Secrets": in_image}})
    assert combined == at_launch | {"endpoint_url": "http://image.example"}


@pytest.mark.parametrize("store", STORES.values(), ids=list(STORES))
@pytest.mark.parametrize(
    "url", ["https://a.example", "https://a.example:8443/", "http://[::1]:9/b/c"]
)
def test_the_signer_agrees_with_botocores(store, url):
    keys, body = Keys("ASIAKEY", "se/cr+et", "to=ken"), '{"Name": "é"}'.encode()
    headers = {"x-amz-target": f"{store.target_prefix}.Get", "content-type": "a/b; c=d"}
    ours = signing.sign(store.name, "cn-north-1", url, keys, headers, body)

    unsigned = {name: value for name, value in ours.items() if name != "Authorization"}
    request = AWSRequest("POST", url.rstrip("/") + "/", unsigned, body)
    request.context["timestamp"] = ours["X-Amz-Date"]
    signer = SigV4Auth(keys, store.name, "cn-north-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert ours["Authorization"].endswith(f"Signature={signer.signature(text, request)}")
    assert f"Credential={signer.scope(request)}," in ours["Authorization"]


def test_the_archive_is_ascii_json_that_the_loader_can_unpack_whole():
    assert json.loads(archive.text()) == archive.members()
    # For anything else, Terraform's jsonencode() would write other text than Python does.
    characters = set("".join(archive.members().values())) - {"\n"}
    assert characters <= set(map(chr, range(32, 127)))
    assert not set(archive.text()) & set(b"<>&")
    assert len(archive.text()) < archive.MAX_LENGTH


def test_each_chunk_fits_a_secret_with_room_for_a_weaker_compressor():
    for chunk in archive.chunks(CODE).values():
        assert len(gzip.compress(gzip.decompress(chunk), 5)) <= archive.STORE.chunk_size


def test_a_checkout_with_crlf_and_an_editors_files_gives_the_same_archive(tmp_path):
    package = shutil.copytree(PACKAGE, tmp_path / "ec2secrets")
    for path in [*package.rglob("*.py"), *package.glob("units/*")]:
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (package / "node/._boot.py").write_bytes(b"\x00\x05\xff")
    (package / "node/boot.py~").write_text("old")
    assert archive.members(package) == archive.members()


@pytest.fixture
def loader_accepts(monkeypatch):
    """Tell whether the loader would unpack some bytes. `inspect --online` must agree."""
    monkeypatch.setattr(part_handler, "CODE", {"sha256": CODE.sha256})

    def accepts(stored):
        is_accepted = part_handler.verified_files(stored) is not None
        assert archive.is_pinned_by(CODE, stored) == is_accepted
        return is_accepted

    return accepts


def test_chunks_from_different_compressors_may_be_mixed(loader_accepts):
    first, *others = archive.chunks(CODE).values()
    recompressed = gzip.compress(gzip.decompress(first), 1)
    assert recompressed != first
    assert loader_accepts(recompressed + b"".join(others))


@pytest.mark.parametrize(
    "stored",
    [
        b"",
        b"other code",
        ARCHIVE[:-9],
        ARCHIVE[:100] + bytes(100) + ARCHIVE[200:],
        ARCHIVE + gzip.compress(b" "),
        gzip.compress(b'{"__init__.py": ""}'),
    ],
    ids=["empty", "not gzip", "cut short", "damaged", "extended", "other files"],
)
def test_other_code_is_refused(loader_accepts, stored):
    assert not loader_accepts(stored)


def test_the_loader_stops_unpacking_at_the_limit(monkeypatch):
    for length, is_accepted in ((archive.MAX_LENGTH, True), (archive.MAX_LENGTH + 1, False)):
        text = b'{"a": ""}'.rjust(length)
        code = {"sha256": hashlib.sha256(text).hexdigest()}
        monkeypatch.setattr(part_handler, "CODE", code)
        assert bool(part_handler.verified_files(gzip.compress(text, 1))) == is_accepted


def test_the_xz_archive_of_0_3_0_is_judged_by_its_stored_bytes():
    stored = lzma.compress(b"code")
    code = CODE._replace(sha256=hashlib.sha256(stored).hexdigest())
    assert archive.is_pinned_by(code, stored)
    assert not archive.is_pinned_by(code, lzma.compress(b"other code"))


def test_the_archive_has_every_command_for_a_node(tmp_path):
    """tests/boot imports every module of the archive, on a guest with cloud-init."""
    for name, text in archive.members().items():
        part_handler.write(f"{tmp_path}/ec2secrets/{name}", text)
    program = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r})\n"
        "from ec2secrets.loading import command; command.main(['publish'])"
    )
    done = subprocess.run([sys.executable, "-I", "-c", program], capture_output=True, text=True)
    # `nodeadm` serves the drop-ins that only `ec2secrets enable` installs.
    commands = ", ".join(name for name in guide.GROUPS["On a node"] if name != "nodeadm")
    assert done.stderr == f"ec2secrets: on a stock image, the commands are {commands}\n"
    assert done.returncode == 1
