"""The loader: a cloud-init part handler that brings ec2secrets to a stock image.

It holds the rest of the user-data back from cloud-init, fetches ec2secrets' code (the archive) from
Secrets Manager, checks the archive's SHA-256, and calls replay.py in it.

Rules for this file, which travels in the user-data:

- After a change, run `python -m tests.loader_text` to make loader.txt again. That inlines
  aws/own_signing.py, drops comments, docstrings and annotations, and shortens names, so those cost
  nothing. Statements and strings do: a stub with the loader must fit in 9,000 bytes.
- Import only the standard library. Pass no argument by keyword to a function defined here, and put
  no string inside the braces of an f-string.
- cloud-init swallows a handler's exceptions. So the first step makes the boot fail, and only a
  delivery undoes that.
- No message may quote a reply or an exception, since either could hold a token.
"""

from __future__ import annotations

import base64
import gzip
import io
import json
import logging
import os
import random
import re
import ssl
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib import request

from ..aws.own_signing import sha256, sign

# Where the archive is: its region, DNS suffix, prefix, number of chunks and sha256, and from
# Terraform each chunk's version. In user-data, a line with the real values replaces this one.
CODE: dict[str, Any] = {}

CODE_FOLDER = "/run/ec2secrets-code"
HELD_HANDLER_TYPE = "text/x-ec2secrets"  # given to other part handlers while they are held back

# cloud-init reads these two. They make it call handle_part() on every boot.
handler_version = 2
frequency = "always"

claimed_types: list[str] = []  # the MIME types that cloud-init gives only to this handler
held_parts: list[Any] = []  # every part of the user-data, once hold_back() has run
parts_before_loader: list[Any] = []  # the parts that cloud-init handled before it met the loader
faults = ["no answer"]  # why calls have failed, the latest last


class LoaderError(Exception):
    """A failure with a message of our own. Its arguments are a cause, a remedy and a code."""


class ReplyError(Exception):
    """A reply other than 200 OK. Its text is safe to show."""


def list_types() -> list[str]:
    """Name the types that this handler takes. cloud-init asks after it has sent __begin__."""
    return claimed_types


def handle_part(cloud: Any, content_type: str, filename: str, text: str, occasion: str) -> None:
    """cloud-init calls this with __begin__, then with each claimed part, then with __end__.

    `occasion` is "once-per-instance" on an instance's first boot, and "always" on later ones.
    """
    has_our_datasource = type(cloud.datasource).__module__.startswith("ec2secrets.")
    try:
        # Stand aside if the image's own datasource has delivered, or replay.py's has. But before
        # 0.3.0 a datasource ignored the settings in user-data, which must not pass in silence.
        if has_our_datasource and (
            hasattr(cloud.datasource, "reads_set_lines") or not launch_settings(cloud)
        ):
            return
        if content_type == "__begin__":
            hold_back(cloud, occasion != "always")
        if content_type == "__end__" and held_parts:
            if has_our_datasource:
                cause = "this image's ec2secrets ignores settings"
                raise LoaderError(cause, "Upgrade it", "newer-format")
            run_archive(cloud)
    except Exception as error:
        cause = f"the loader met {type(error).__name__}"
        remedy = "Use an image with the datasource"
        code = "unexpected"
        if isinstance(error, LoaderError):
            cause, remedy, code = error.args
        message = (
            f"FAILED: {cause}. {remedy}. No user-data ran; the next boot tries again. [{code}]"
        )
        log_and_console(message, logging.ERROR)
        report = json.dumps({"state": "failed", "cause": cause, "remedy": remedy, "code": code})
        write("/run/ec2secrets/status.json", report)
        if not has_our_datasource:
            install_failing_command(f"ec2secrets: {message}", report)


def hold_back(cloud: Any, is_first_boot: bool) -> None:
    """Keep every later part from cloud-init's own handlers, and make the boot end in error."""
    # cloud-init sends no __end__ to a handler that has lost all its types. So its cloud-config
    # handler will not overwrite the cloud-config.txt that is written below.
    claimed_types.extend(
        [HELD_HANDLER_TYPE, "text/cloud-config", "text/cloud-config-jsonp", "text/cloud-boothook"]
    )

    # Keep an EKS node from joining its cluster unless the user-data is delivered.
    if os.path.exists("/etc/systemd/system/nodeadm-run.service"):
        write(
            "/run/systemd/system/nodeadm-run.service.d/ec2secrets.conf",
            f"[Service]\nExecStartPre={sys.executable} -I {CODE_FOLDER} status --boot\n",
        )
        with suppress(OSError):
            subprocess.run(["systemctl", "daemon-reload"])

    # Run only a command that fails, and the modules that let someone log in. A module that runs
    # "always" leaves no semaphore, so a later boot runs it again with the real user-data.
    login_modules = [
        [name, "always"] if is_first_boot else name for name in ("users_groups", "ssh")
    ]
    instance_folder = cloud.get_ipath_cur()
    failing_config = {
        "bootcmd": [
            # This is handover.SAVE_LOGIN_FILES, by which a later boot takes that login back.
            f"cd {instance_folder}&&"
            "mkdir -m700 pre-login&&ls /home>pre-login/homes&&cp -a --parents "
            "/root/.ssh/auth* /home/*/.ssh/auth* /etc/ssh/* /etc/sudoers.d /etc/shadow /etc/group "
            "/etc/passwd pre-login 2>/dev/null;"
            "echo ec2secrets did not deliver the user-data >&2; exit 1"
        ],
        "preserve_hostname": True,
        "cloud_init_modules": ["bootcmd", *login_modules],
        "cloud_config_modules": ["bootcmd"],
        "cloud_final_modules": [],
    }
    config_text = "#cloud-config\n" + json.dumps(failing_config)
    write(instance_folder + "/cloud-config.txt", config_text, 0o600)

    parts = user_data_parts(cloud)
    claimed_types.extend(part.get_content_type() for part in parts)
    is_loader = [b"\n# ec2secrets-loader" in part.get_payload(decode=True) for part in parts]
    loader_index = is_loader.index(True)
    parts_before_loader.extend(parts[:loader_index])
    for part in parts[loader_index + 1 :]:
        if part.get_content_type() == "text/part-handler":  # the one type that cannot be claimed
            part.replace_header("Content-Type", HELD_HANDLER_TYPE)
    cloud.datasource.userdata = None  # it caches the changed parts, and would be pickled
    if is_first_boot:
        os.unlink(instance_folder + "/sem/consume_data")  # the parts are still to be handled
    held_parts.extend(parts)


def user_data_parts(cloud: Any) -> list[Any]:
    """Return the MIME parts of the user-data, as the objects that cloud-init is walking."""
    return held_parts or [
        part for part in cloud.datasource.get_userdata(True).walk() if not part.is_multipart()
    ]


def launch_settings(cloud: Any) -> dict[str, str]:
    """Read the user-data's ec2secrets-set lines. settings.py checks them in full, later."""
    text = b"\n".join(part.get_payload(decode=True) for part in user_data_parts(cloud))
    set_line = r"(?m)^[ \t]*#[ \t]*ec2secrets-set[ \t]+(\w+)=(\S+)"
    return dict(re.findall(set_line, text.decode("latin-1")))


def combined_settings(at_launch: dict[str, str], cloud_config: Any) -> dict[str, Any]:
    """Combine the user-data's settings with the image's, which win."""
    for name, value in at_launch.items():
        if re.match(r"(?i)\w+_url=(?!https:)|\w+_proxy=.*@", f"{name}={value}"):
            cause = f"setting {name} has a password, or is not https"
            raise LoaderError(cause, "Correct it", "bad-setting")
    in_image = cloud_config.get("datasource", {}).get("Ec2Secrets") or {}
    return at_launch | {name: value for name, value in in_image.items() if value is not None}


def run_archive(cloud: Any) -> None:
    """Get the archive from the disk, or else from the store. Unpack it, and hand over to it."""
    files = None
    with suppress(OSError):
        archive = Path(cloud.get_ipath_cur(), "ec2secrets-code.gz").read_bytes()
        files = verified_files(archive)
    if not files:
        settings = combined_settings(launch_settings(cloud), cloud.datasource.sys_cfg)
        archive = fetch_with_retries(cloud.datasource.metadata_address, settings)
        files = verified_files(archive)
    if not files:
        cause = CODE["prefix"] + " has the wrong sha256"
        raise LoaderError(cause, "Delete it, and publish", "corrupt-code")

    for name, text in files.items():
        write(f"{CODE_FOLDER}/ec2secrets/{name}", text)
    sys.path.insert(0, CODE_FOLDER)
    from ec2secrets.loading import replay

    del sys.modules[__name__]  # cloud-init gives this name to the payload's first part handler
    replay.run(cloud, parts_before_loader, archive)


def verified_files(archive: bytes) -> dict[str, str] | None:
    """Return each file's path and text, or None unless the archive has the pinned SHA-256."""
    with suppress(Exception):  # whatever gzip raises for damaged data
        text = gzip.open(io.BytesIO(archive)).read(1 << 22)  # noqa: SIM115
        if sha256(text) == CODE["sha256"]:
            return dict(json.loads(text))
    return None


def fetch_with_retries(metadata_address: str, settings: dict[str, Any]) -> bytes:
    """Return the archive's chunks, joined, or raise LoaderError at the deadline."""
    seconds = float(settings.get("deadline_seconds", 300))
    start = time.monotonic()
    chunks = [b""] * CODE["chunks"]  # each is empty until it has arrived

    def keep_trying() -> None:
        while time.monotonic() < start + seconds:
            in_background(fetch_missing_chunks, metadata_address, settings, chunks).join()
            if all(chunks):
                return
            time.sleep(random.uniform(0.2, 3))

    # This thread makes no call, since no socket timeout bounds a name lookup or a slow reply.
    worker = in_background(keep_trying)
    for waited in [*range(5, int(seconds), 30), seconds]:
        worker.join(start + waited - time.monotonic())
        if all(chunks):
            return b"".join(chunks)
        cause = "cannot get {prefix} in {region}: ".format(**CODE) + faults[-1]
        if waited < seconds:
            log_and_console(f"still waiting after {waited} s: {cause}", logging.INFO)
    remedy = "Check that it exists, that the role may read it, and the route, proxy and CA"
    raise LoaderError(f"{cause} (gave up after {seconds:g} s)", remedy, "no-code")


def in_background(task: Any, *arguments: Any) -> threading.Thread:
    """Start a task on a thread that cannot keep cloud-init alive. An error goes into `faults`."""

    def run() -> None:
        try:
            task(*arguments)
        except ReplyError as error:
            faults.append(str(error))
        except Exception as error:
            faults.append(type(getattr(error, "reason", error)).__name__)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread


def fetch_missing_chunks(
    metadata_address: str, settings: dict[str, Any], chunks: list[bytes]
) -> None:
    """Make one attempt to fill in the empty chunks, all at once, with the instance role's keys."""
    opener = make_opener(settings)

    def call(url: str, headers: Any, body: Any = None, method: Any = None) -> Any:
        with opener.open(request.Request(url, body, headers, method=method), timeout=15) as reply:
            text = reply.read(1 << 18).decode()
        if reply.status != 200:
            aws_code = re.search(r'"__type" ?: ?"([A-Za-z]{5,60})"', text)
            raise ReplyError(aws_code[1] if aws_code else f"HTTP {reply.status} from {url}")
        return text

    token_header = "X-aws-ec2-metadata-token"
    token_url = metadata_address + "/latest/api/token"
    session = {token_header: call(token_url, {token_header + "-ttl-seconds": 60}, None, "PUT")}
    roles_url = metadata_address + "/latest/meta-data/iam/security-credentials/"
    role_name = call(roles_url, session).split()[0]
    role = json.loads(call(roles_url + role_name, session))
    keys = role["AccessKeyId"], role["SecretAccessKey"], role["Token"]

    service = "secretsmanager"
    fips = "-fips" if settings.get("use_fips_endpoint") in (True, "true") else ""
    url = (
        settings.get(service + "_endpoint_url")
        or settings.get("endpoint_url")
        or f"https://{service}{fips}." + "{region}.{suffix}".format(**CODE)
    ).rstrip("/")

    def fetch_chunk(number: int) -> None:
        wanted = {"SecretId": CODE["prefix"] + f"-{number}"}
        if version_ids := CODE.get("version_ids"):
            wanted["VersionId"] = version_ids[number]
        body = json.dumps(wanted).encode()
        target = service + ".GetSecretValue"
        headers = {"content-type": "application/x-amz-json-1.1", "x-amz-target": target}
        headers = sign(service, CODE["region"], url, keys, headers, body)
        secret = json.loads(call(url + "/", headers, body))
        chunks[number] = base64.b64decode(secret["SecretBinary"])

    threads = [in_background(fetch_chunk, n) for n, chunk in enumerate(chunks) if not chunk]
    for thread in threads:
        thread.join()


def make_opener(settings: dict[str, Any]) -> request.OpenerDirector:
    """Return an HTTP client that verifies TLS, follows no redirect, and proxies only HTTPS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if ca_bundle := settings.get("ca_bundle"):
        context.load_verify_locations(ca_bundle)
    else:
        context.load_default_certs()
    proxy = settings.get("https_proxy") or request.getproxies().get("https")
    opener = request.OpenerDirector()
    for handler in (
        request.ProxyHandler({"https": proxy} if proxy else {}),
        request.HTTPHandler(),  # for the metadata service
        request.HTTPSHandler(context=context),
    ):
        opener.add_handler(handler)
    return opener


def install_failing_command(message: str, report: str) -> None:
    """Make `ec2secrets` say why the boot failed, and exit 1. supplies.py installs the real one."""
    write(
        CODE_FOLDER + "/__main__.py",
        f'import sys\nif "--json" in sys.argv:print({report!r});sys.exit(1)\nsys.exit({message!r})',
    )
    command = "/usr/local/bin/ec2secrets"
    if not os.path.exists(command):
        write(command, f'#!/bin/sh\nexec {sys.executable} -I {CODE_FOLDER} "$@"', 0o755)


def write(name: str, text: str, mode: int = 0o644) -> None:
    """Write a file. Anyone may run `ec2secrets status`, so the image's umask does not apply."""
    path = Path(name)
    image_umask = os.umask(0o022)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode)
    finally:
        os.umask(image_umask)
    path.write_text(text)


def log_and_console(message: str, level: int) -> None:
    """Log a line, and write it to the console and to the serial port, which is what EC2 shows."""
    line = f"ec2secrets: {message}"
    logging.getLogger("ec2secrets").log(level, line)
    devices = ["console"]
    with suppress(OSError):
        # /dev/console is the last name in this file. Each of the others is followed by a space.
        consoles = Path("/sys/class/tty/console/active").read_text()
        devices += re.findall(r"(tty(?:S|AMA)\d+) ", consoles)
    for name in devices:
        with suppress(OSError):
            device = os.open("/dev/" + name, os.O_WRONLY | os.O_NOCTTY | os.O_NONBLOCK)
            os.write(device, f"{line}\n".encode())
            os.close(device)
