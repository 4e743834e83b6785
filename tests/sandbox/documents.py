"""Seeded user-data that stock cloud-init runs cleanly, in the shapes that tools give it.

Every part appends its own word to JOINED, so that file tells what ran, and in what order. This
needs only the standard library, so that it also runs in a guest.
"""

from __future__ import annotations

import base64
import gzip
import random
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText
from typing import NamedTuple

JOINED = "/var/lib/joined"
INCLUDED = {"/opt/included": f"#!/bin/sh\necho included >>{JOINED}\n"}  # files for the image
NAMES = ["00-disk.sh", "join.sh", "setup", "z last.sh", "part-002-b.sh", "dir/x.sh", "café.sh"]
MERGE = "list(append)+dict(no_replace,recurse_list)+str()"
_HANDLER = f"""#part-handler
handler_version = 3
def list_types():
    return ["text/x-mine", "text/plain"]
def handle_part(data, kind, name, text, frequency, headers):
    if not kind.startswith("__"):
        with open("{JOINED}", "a") as file:
            print(ascii([kind, name, text, headers.get("Comments")]), file=file)
"""


class Piece(NamedTuple):
    kind: str
    text: str
    name: str = ""


def pieces(dice, label="w", count=7):
    names = dice.sample(NAMES, len(NAMES))
    found = []
    for number in range(dice.randint(3, count)):
        word = f"{label}{number}"
        command = f"echo {word} >>{JOINED}"
        script = f"#!/bin/sh\n{command}\n"
        jinja = f"## template: jinja\n#!/bin/sh\necho {word} {{{{ v1.region }}}} >>{JOINED}\n"
        written = f"write_files: [{{path: /opt/written/{word}, content: {word}}}]"
        kind, text = dice.choice(
            [
                *[("text/x-shellscript", script)] * 4,
                ("text/plain", script),
                ("text/jinja2", jinja),
                ("text/cloud-boothook", f"#cloud-boothook\n{script}"),
                ("text/cloud-config", f"#cloud-config\nruncmd: ['{command}']\n"),
                ("text/cloud-config", f"#cloud-config\nbootcmd: ['{command}']\n{written}\n"),
            ]
        )
        found.append(Piece(kind, text, names.pop() if dice.random() < 0.5 else ""))
    return found


def with_email(dice, members):
    """As `cloud-init devel make-mime` writes it, with all that the standard library can add."""
    document = MIMEMultipart(boundary=f"==outer{dice.randrange(1000)}==")
    inner = MIMEMultipart(boundary="==inner==")
    extras = [
        [Piece("text/x-include-url", "file:///opt/included\n")],
        [Piece("text/cloud-config-archive", f"- '#!/bin/sh\n\n  echo archived >>{JOINED}'\n")],
        [
            Piece("text/part-handler", _HANDLER),
            Piece("text/x-mine", "mine\r\n", "a name/with spaces.txt"),
            Piece("text/plain", "Content-Type: words\n\nfor a handler\n", "plain é.txt"),
        ],
    ]
    chosen = [piece for extra in dice.sample(extras, dice.randint(1, 3)) for piece in extra]
    for piece in [*members, *chosen]:
        part = MIMEText(piece.text, piece.kind[5:], dice.choice(["us-ascii", "utf-8"]))
        if "\r" in piece.text:
            part = MIMEText(piece.text, piece.kind[5:], "utf-8")
        if piece.kind == "text/x-shellscript" and dice.random() < 0.2:
            part = MIMEApplication(gzip.compress(piece.text.encode(), mtime=0), "x-gzip")
        if piece.name:
            part.add_header("Content-Disposition", "attachment", filename=piece.name)
        if dice.random() < 0.4:
            part["Comments"] = "owned by the platform team, " * dice.choice([1, 5])
        if piece.kind == "text/cloud-config":
            part["Merge-Type"] = MERGE
        is_nested = piece in members and dice.random() < 0.3
        if is_nested and inner not in document.get_payload():
            document.attach(inner)
        (inner if is_nested else document).attach(part)
    document.preamble = dice.choice([None, "This is a multi-part message."])
    document.epilogue = dice.choice([None, "# end of file\n"])
    return document.as_string(maxheaderlen=78).encode()


def like_cloudinit_config(dice, members):
    """Terraform's provider: Go's writer, with CRLF in the framing, and gzip by default."""
    text = 'Content-Type: multipart/mixed; boundary="MIMEBOUNDARY"\nMIME-Version: 1.0\r\n\r\n'
    for piece in members:
        text += "--MIMEBOUNDARY\r\n"
        if piece.name:
            text += f'Content-Disposition: attachment; filename="{piece.name}"\r\n'
        text += f"Content-Transfer-Encoding: 7bit\r\nContent-Type: {piece.kind}\r\n"
        text += f"Mime-Version: 1.0\r\nX-Merge-Type: {MERGE}\r\n\r\n{piece.text}\r\n"
    data = (text + "--MIMEBOUNDARY--\r\n").encode()
    return gzip.compress(data, mtime=0) if dice.random() < 0.5 else data


def like_cdk(dice, members):
    """MultipartUserData: base64 bodies on one line, and no names."""
    boundary = "+AWS+CDK+User+Data+Separator=="
    lines = [f'Content-Type: multipart/mixed; boundary="{boundary}"', "MIME-Version: 1.0", ""]
    for piece in members:
        lines += [f"--{boundary}", f'Content-Type: {piece.kind}; charset="utf-8"']
        lines += ["Content-Transfer-Encoding: base64", ""]
        lines.append(base64.b64encode(f"{piece.text}# café\n".encode()).decode())
    return "\n".join([*lines, f"--{boundary}--", ""]).encode()


def like_kops(dice, members):
    """Go's writer again, with a name for every part."""
    named = [
        piece._replace(name=piece.name or f"nodeup-{9 - number}.sh")
        for number, piece in enumerate(members)
    ]
    text = 'Content-Type: multipart/mixed; boundary="MIMEBOUNDARY"\r\nMIME-Version: 1.0\r\n\r\n'
    for piece in named:
        text += f'--MIMEBOUNDARY\r\nContent-Disposition: attachment; filename="{piece.name}"\r\n'
        text += f"Content-Transfer-Encoding: 7bit\r\nContent-Type: {piece.kind}\r\n"
        text += f"Mime-Version: 1.0\r\n\r\n{piece.text}\r\n"
    return (text + "--MIMEBOUNDARY--\r\n").encode()


SHAPES = {
    "email": with_email,
    "cloudinit_config": like_cloudinit_config,
    "cdk": like_cdk,
    "kops": like_kops,
}


def generate(shape, seed, label="w"):
    dice = random.Random(f"{shape} {seed} {label}")
    return SHAPES[shape](dice, pieces(dice, label))
