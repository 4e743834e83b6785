"""Seeded user-data with the slips that people and tools make, whether or not it can be repaired."""

import base64
import gzip
import quopri
import random

from . import documents

BOM = b"\xef\xbb\xbf"
TEXTS = [
    *[b"#!/bin/sh\necho ok\n"] * 4,
    *[b"#cloud-config\nruncmd:\n  - ls\n\nhostname: a\n"] * 2,
    "#!/bin/sh\necho café\n".encode(),
    b"#!/bin/sh\necho caf\xe9\n",
    b"#!/bin/sh\n: ${A:=1}\nFrom here\nMIME-Version: 1.0\n",
    b"#cloud-boothook\n#!/bin/sh\nls\n",
    b"#cloud-config\n# nothing\n",
    b"#part-handler\n",
    b"#include\nfile:///a\n",
    b"## template: jinja\n\n#!/bin/sh\n",
    b"runcmd:\n  - ls\n\nb: 2\n",
    b"apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n",
    b"plain words\n",
    b"",
]
TYPES = [
    *[b"text/x-shellscript", b"text/cloud-config", b"text/plain"] * 3,
    *(b"text/cloud-boothook", b"text/part-handler", b"text/x-mine", b"application/x-gzip"),
    *(b"message/rfc822", b"application/node.eks.aws", b"multipart/digest; boundary=none"),
]
TYPE_HEADERS = [
    *[b"Content-Type: %s\n"] * 12,
    b'content-type: %s; charset="us-ascii"; name=a.sh\n',
    b'Content-Type: charset="us-ascii"\nContent-Type: %s\n',
    b"Content-Type: text/plain\nContent-Type: %s\n",
    b'Content-Type: %s\n charset="us-ascii"\n',
    b'Content-Type: "%s"\n',
    b"Content-Type: %s (a note)\n",
    b"X-Type: %s\n",
]
OTHER_HEADERS = [
    *[b""] * 8,
    *[b"MIME-Version: 1.0\n"] * 3,
    b'Content-Disposition: attachment; filename="join.sh"\n',
    b"Content-Disposition: inline; filename*=utf-8''caf%C3%A9.sh\n",
    b"Comments: one\n two\n",
    b"owner: platform\n",
    b"Subject: \xe9\n",
]
ENCODINGS = [
    *[(b"", bytes)] * 6,
    (b"Content-Transfer-Encoding: base64\n", base64.encodebytes),
    (b"Content-Transfer-Encoding: base64 \n", base64.b64encode),
    (b"Content-Transfer-Encoding: quoted-printable\n", quopri.encodestring),
]
ENDS_OF_HEADERS = [*[b"\n"] * 12, b"", b" \n", b"  "]
OUTSIDE_THE_PARTS = [*[b""] * 30, b"# a note\n", b"Some prose.\n", b"#!/bin/sh\n"]
WRAPPINGS = [
    *[bytes] * 12,
    lambda text: BOM + text,
    lambda text: b"\n \n" + text,
    lambda text: text.replace(b"\n", b"\r\n"),
    lambda text: gzip.compress(text, mtime=0),
    base64.b64encode,
]


def generate(seed, words):
    """A document, which half of the time is then damaged, with `words` among the insertions."""
    dice = random.Random(seed)
    if dice.random() < 0.2:
        data = documents.generate(dice.choice(list(documents.SHAPES)), seed)
    else:
        data = _wrapped(dice, _entity(dice, depth=0))
    for _ in range(dice.choice([0, 0, 0, 1, 2, 4])):
        data = _damaged(dice, data, words)
    return data


def _wrapped(dice, text):
    return dice.choice(WRAPPINGS)(dice.choice(WRAPPINGS)(text))


def _entity(dice, depth):
    if dice.random() < 0.7 / (1 + 3 * depth):
        return _multipart(dice, depth)
    body = _entity(dice, depth + 1) if dice.random() < 0.15 else dice.choice(TEXTS)
    if dice.random() < 0.1:
        return body
    encoding, encode = dice.choice(ENCODINGS)
    return _head(dice, dice.choice(TYPES), encoding) + encode(_wrapped(dice, body))


def _multipart(dice, depth):
    boundary = b"b" * (depth + 1) if dice.random() < 0.95 else b"b"
    text = _head(dice, b"multipart/mixed; boundary=" + boundary, b"MIME-Version: 1.0\n")
    text += dice.choice(OUTSIDE_THE_PARTS)
    for _ in range(dice.randint(1, 3)):
        indent = b" " if dice.random() < 0.02 else b""
        text += b"%s--%s\n%s\n" % (indent, boundary, _entity(dice, depth + 1))
    return text + b"--%s--\n" % boundary + dice.choice(OUTSIDE_THE_PARTS)


def _head(dice, kind, header):
    headers = [dice.choice(TYPE_HEADERS) % kind, dice.choice(OTHER_HEADERS), header]
    dice.shuffle(headers)
    return b"".join(headers) + dice.choice(ENDS_OF_HEADERS)


def _damaged(dice, data, words):
    if dice.random() < 0.5:
        start = dice.randint(0, len(data))
        return data[:start] + dice.choice(words) + data[start + dice.choice([0, 1, 20]) :]
    lines = data.splitlines(keepends=True) or [b""]
    place = dice.randrange(len(lines))
    line = lines[place]
    lines[place] = dice.choice([b"", line * 2, b"  " + line, dice.choice(words) + line])
    return b"".join(lines)
