"""References: comment lines in user-data that ask for an existing secret as a file.

# ec2secrets-file datadog secret=prod/datadog key=api_key
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from .. import limits
from ..aws.endpoints import REGION
from ..errors import Failure
from ..userdata.parts import Part
from . import finding

_START = "# ec2secrets-file"
_LINE = re.compile(rb"(?<![^\r\n])[ \t]*# ec2secrets-file([^\r\n]*)")  # YAML ends lines at CR too
_FILE_NAME = re.compile(r"(?!\.)[A-Za-z0-9._-]{1,255}")
# For each field that names a source: its store, what an ARN has before the name, and the name.
# RDS and others put a ! in the secrets that they make. A parameter may end in :version or :label.
_SOURCES = {
    "secret": ("secretsmanager", "secret:", r"[\w/+=.@!-]{1,519}"),
    "parameter": ("ssm", "parameter/", r"[\w/.-]{1,2048}(?::[\w.-]{1,100})?"),
}
_FIELDS = (*_SOURCES, "key", "stage")
_REMEDY = f"Write it as `{_START} NAME secret=ID` or `{_START} NAME parameter=ID`"


class Reference(NamedTuple):
    name: str  # of the file
    store: str
    source: str  # a name or an ARN
    key: str | None = None
    stage: str | None = None

    @property
    def is_arn(self) -> bool:
        return self.source.startswith("arn:")

    @property
    def region(self) -> str | None:
        """The region in an ARN. None means the instance's."""
        return self.source.split(":")[3] if self.is_arn else None

    def fields(self) -> str:
        noun = "parameter" if self.store == "ssm" else "secret"
        values = {noun: self.source, "key": self.key, "stage": self.stage}
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items() if value)

    def line(self) -> str:
        return f"{_START} {self.name} {self.fields()}"


class _Malformed(Exception):
    """How a line is wrong. It quotes nothing of the line, which may be a payload's."""


def find(parts: Iterable[Part]) -> list[Reference]:
    """Each reference once, in the order written."""
    found: dict[str, Reference] = {}
    seen_lines = set()
    for part in parts:
        if not part.kind and _START.encode("utf-16-le")[:-1] in part.body:
            cause = f"{part.where} has a reference, but is UTF-16 text"
            raise Failure(cause, "Save it as UTF-8", "bad-reference")
        if _START.encode() not in part.body:
            continue
        for match in _LINE.finditer(without_quoted_stubs(part.body)):
            if match[1] in seen_lines:
                continue
            seen_lines.add(match[1])
            try:
                reference = _parse(match[1])
                if found.setdefault(reference.name, reference) != reference:
                    raise _Malformed(f"gives the name {reference.name} to a second source")
            except _Malformed as problem:
                place = f"line {part.line_at(match.start())} of {part.where}"
                cause = f"the reference on {place} {problem}"
                raise Failure(cause, _REMEDY, "bad-reference") from None
            if len(found) > limits.REFERENCES:
                cause = f"{part.where} is over the limit of {limits.REFERENCES} references"
                raise Failure(cause, "Take several values from one file", "too-large")
    return list(found.values())


def without_quoted_stubs(text: bytes) -> bytes:
    """Blank out each stub that a text quotes. It and its references are for another machine."""
    for start, end in finding.documents_in(text):
        if text.find(b"# ec2secrets-stub {", start, end) >= 0:
            text = text[:start] + b" " * (end - start) + text[end:]
    return text


def _parse(rest_of_line: bytes) -> Reference:
    name, *words = _words(rest_of_line)
    if not _FILE_NAME.fullmatch(name):
        raise _Malformed("needs a file name first: letters, digits and ._- with no leading dot")

    fields: dict[str, str] = {}
    for word in words:
        field, _, value = word.partition("=")
        if field not in _FIELDS:
            raise _Malformed(f"has an unknown field; the fields are {', '.join(_FIELDS)}")
        if field in fields:
            raise _Malformed(f"has {field}= twice")
        if not value or not value.isprintable():
            raise _Malformed(f"has no printable value after {field}=")
        fields[field] = value

    nouns = fields.keys() & _SOURCES
    if len(nouns) != 1:
        raise _Malformed("needs exactly one source: secret= or parameter=")
    noun = nouns.pop()
    store, arn_resource, pattern = _SOURCES[noun]
    if fields[noun].startswith("arn:"):
        pattern = rf"arn:aws[a-z-]*:{store}:{REGION}:\d{{12}}:{arn_resource}{pattern}"
    if not re.fullmatch(pattern, fields[noun], re.ASCII):
        raise _Malformed(f"has a {noun}= that is neither a {noun}'s name nor its ARN")
    if "stage" in fields and noun != "secret":
        raise _Malformed("has stage=, which is for secrets; a parameter takes :version or :label")
    return Reference(name, store, fields[noun], fields.get("key"), fields.get("stage"))


def _words(rest_of_line: bytes) -> list[str]:
    if len(rest_of_line) > limits.REFERENCE_LINE_BYTES:
        raise _Malformed(f"is over the limit of {limits.REFERENCE_LINE_BYTES:,} bytes")
    if rest_of_line[:1].strip():
        raise _Malformed(f"has no space after `{_START}`")
    try:
        return shlex.split(rest_of_line.decode()) or [""]
    except UnicodeDecodeError:
        raise _Malformed("is not UTF-8 text") from None
    except ValueError:
        raise _Malformed("has an unclosed quote, or ends in a backslash") from None
