"""The syntax of one reference line, such as this:

# ec2secrets-file datadog secret=prod/datadog key=api_key

The patterns here are compiled on first use, because most boots have no reference.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from .. import limits
from ..settings import REGION

LINE_START = "# ec2secrets-file"
REMEDY = f"Write it as `{LINE_START} NAME secret=ID` or `{LINE_START} NAME parameter=ID`"
# Releases that would ignore a declaration refuse this line as a malformed reference. We skip it.
NEEDS_DECLARATIONS = (
    f"{LINE_START} requires=declarations # ec2secrets 0.4.0 and older fail here: upgrade the image"
)

# A line is a reference, and not prose, if one of the two words after the marker has an =.
_REFERENCE_LINE = r"(?i)[ \t]*#[ \t]*ec2secrets-file([ \t]+(?:[^ \t]+[ \t]+)?[^ \t=]*=.*)"
# The text before a comment. A comment starts at a # that begins a word outside quotes.
_BEFORE_COMMENT = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\])*?(?=[ \t]#)"""
FILE_NAME = r"(?!\.)[A-Za-z0-9._-]{1,255}"
_ROLE = r"arn:aws[a-z-]*:iam::\d{12}:role/(?:[\w+=,.@-]+/)*[\w+=,.@-]{1,64}"


class _SourceType(NamedTuple):
    """What may follow secret=, parameter= or path=."""

    store: str
    arn_resource: str | None  # what an ARN has before the name, or None if no ARN is allowed
    name_pattern: str


_SOURCE_TYPES = {
    # RDS and other services put a ! in the names of the secrets that they create.
    "secret": _SourceType("secretsmanager", "secret:", r"[\w/+=.@!-]{1,519}"),
    # A parameter's name may end in :version or :label.
    "parameter": _SourceType("ssm", "parameter/", r"[\w/.-]{1,2048}(?::[\w.-]{1,100})?"),
    "path": _SourceType("ssm", None, r"(?:/[\w.-]+)+/?"),
}
SOURCE_FIELDS = tuple(_SOURCE_TYPES)
CHOICES = {
    "format": ["env", "docker"],
    "optional": ["true", "false"],
    "boot": ["first"],
}
FIELDS = (*_SOURCE_TYPES, "key", "stage", "region", "role", *CHOICES)


class Reference(NamedTuple):
    """A request to fetch one secret, parameter or path of parameters into a file."""

    name: str  # the file's name
    store: str  # "secretsmanager" or "ssm"
    source: str  # a name, an ARN or a path, which may contain {instance_id} and {region}
    key: str | None = None  # the member to take from a JSON object
    stage: str | None = None  # a secret's staging label
    format: str | None = None  # "env" or "docker", to write a JSON object as variables
    optional: bool = False  # whether the boot goes on if the source does not exist
    boot: str | None = None  # "first" if later boots do not fetch it
    is_path: bool = False  # whether the source is a path of parameters
    role: str | None = None  # the ARN of a role to read it as, in place of the instance role
    region: str | None = None  # where to read a source that is not an ARN

    @property
    def is_arn(self) -> bool:
        return self.source.startswith("arn:")

    @property
    def source_region(self) -> str | None:
        """The region in the source's ARN or in region=, or None for the instance's own region."""
        return self.source.split(":")[3] if self.is_arn else self.region

    @property
    def is_per_instance(self) -> bool:
        return "{instance_id}" in self.source

    def resolved(self, instance_id: str, region: str) -> Reference:
        """Return a copy with {instance_id} and {region} replaced in the source."""
        source = self.source.replace("{instance_id}", instance_id).replace("{region}", region)
        return self._replace(source=source)

    def fields(self) -> str:
        """Return the words that follow the file's name in the reference's line."""
        if self.is_path:
            source_field = "path"
        elif self.store == "ssm":
            source_field = "parameter"
        else:
            source_field = "secret"
        values = {
            source_field: self.source,
            "key": self.key,
            "stage": self.stage,
            "format": self.format,
            "optional": "true" if self.optional else None,
            "region": self.region,
            "role": self.role,
            "boot": self.boot,
        }
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items() if value)

    def line(self) -> str:
        """Return the line that declares this reference in user-data."""
        return f"{LINE_START} {self.name} {self.fields()}"


class MalformedLine(ValueError):
    """A reference is written wrongly. The message is a sentence without its subject.

    The message never quotes the line, which may be part of a secret payload.
    """


def after_marker(line: str) -> str | None:
    """Return what follows `# ec2secrets-file`, or None if the line is not a reference."""
    match = re.match(_REFERENCE_LINE, line)
    return match[1] if match and not needs_declarations(line) else None


def needs_declarations(line: str) -> bool:
    """Tell whether a line is NEEDS_DECLARATIONS, with any comment or none."""
    return bool(re.fullmatch(rf"\s*{LINE_START} requires=declarations(\s+#.*)?\s*", line))


def parse(text: str) -> Reference:
    """Parse what follows `# ec2secrets-file` on a line. Words are split as in a shell."""
    _check_length(text)
    if before_comment := re.match(_BEFORE_COMMENT, text):
        text = before_comment[0]
    try:
        words = shlex.split(text)
    except ValueError:
        raise MalformedLine("has an unclosed quote, or ends in a backslash") from None
    return _build_reference(words)


def from_words(words: Sequence[str]) -> Reference:
    """Parse a file's name and its fields, which a shell has already split into words."""
    reference = _build_reference(words)
    _check_length(f" {reference.name} {reference.fields()}")  # so that parse() accepts its line
    return reference


def _check_length(text: str) -> None:
    if len(text.encode(errors="replace")) > limits.REFERENCE_LINE_BYTES:
        raise MalformedLine(f"is over the limit of {limits.REFERENCE_LINE_BYTES:,} bytes")


def _build_reference(words: Sequence[str]) -> Reference:
    if not words or not re.fullmatch(FILE_NAME, words[0]):
        raise MalformedLine("needs a file name first: letters, digits and ._- with no leading dot")
    fields = _parse_fields(words[1:])

    source_fields = [field for field in fields if field in _SOURCE_TYPES]
    if len(source_fields) != 1:
        raise MalformedLine("needs exactly one source: secret=, parameter= or path=")
    source_field = source_fields[0]
    if "stage" in fields and source_field != "secret":
        raise MalformedLine(
            "has stage=, which is for secrets; a parameter takes :version or :label"
        )

    reference = Reference(
        name=words[0],
        store=_SOURCE_TYPES[source_field].store,
        source=fields[source_field],
        key=fields.get("key"),
        stage=fields.get("stage"),
        format=fields.get("format"),
        optional=fields.get("optional") == "true",
        boot=fields.get("boot"),
        is_path=source_field == "path",
        role=fields.get("role"),
        region=fields.get("region"),
    )
    _check_source(reference, source_field)
    _check_role_and_region(reference)
    return reference


def _parse_fields(words: Sequence[str]) -> dict[str, str]:
    """Turn FIELD=VALUE words into a dictionary. Field names and choices ignore case."""
    fields: dict[str, str] = {}
    for word in words:
        field, _, value = word.partition("=")
        field = field.lower()
        if field not in FIELDS:
            raise MalformedLine(f"has an unknown field; the fields are {', '.join(FIELDS)}")
        if field in fields:
            raise MalformedLine(f"has {field}= twice")
        if not value or not value.isprintable():
            raise MalformedLine(f"has no printable value after {field}=")
        if field in CHOICES:
            value = value.lower()
            if value not in CHOICES[field]:
                raise MalformedLine(f"must have {' or '.join(CHOICES[field])} after {field}=")
        fields[field] = value
    return fields


def _check_role_and_region(reference: Reference) -> None:
    if reference.role and not re.fullmatch(_ROLE, reference.role, re.ASCII):
        raise MalformedLine("has a role= that is not like arn:aws:iam::111122223333:role/reader")
    if not reference.region:
        return
    if not re.fullmatch(REGION, reference.region, re.ASCII):
        raise MalformedLine("has a region= that is not like us-west-2")
    if reference.is_arn:
        raise MalformedLine("has region= beside an ARN, which names its own region")


def _check_source(reference: Reference, field: str) -> None:
    """Raise MalformedLine unless the source is a name or an ARN that its store could have."""
    store, arn_resource, pattern = _SOURCE_TYPES[field]
    if reference.is_arn and arn_resource:
        pattern = rf"arn:aws[a-z-]*:{store}:{REGION}:\d{{12}}:{arn_resource}{pattern}"
    source = reference.resolved("i-0123456789abcdef0", "us-east-1").source
    if re.fullmatch(pattern, source, re.ASCII):
        return
    if field == "path":
        raise MalformedLine("has a path= that is not like /prod/app")
    if re.search(":secret:[^:]+:", source):
        raise MalformedLine(
            "has more after a secret's ARN, as in ECS: write that as key= and stage="
        )
    raise MalformedLine(f"has a {field}= that is neither a {field}'s name nor its ARN")
