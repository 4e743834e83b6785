"""References: comment lines in user-data that ask for an existing secret as a file.

    # ec2secrets-file datadog secret=prod/datadog key=api_key

The first half reads the lines, and the second makes a file's content of what a store holds.
terraform/modules/references reads the same lines, and the tests compare the two.
"""

from __future__ import annotations

import contextlib
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .. import limits
from ..aws.endpoints import REGION
from ..errors import Failure, Transient
from ..userdata import wrappings
from ..userdata.parts import JINJA, SCRIPT, Part
from . import finding

_START = "# ec2secrets-file"
_REMEDY = f"Write it as `{_START} NAME secret=ID` or `{_START} NAME parameter=ID`"

# Any line that mentions us, however that is spelt, or that has a template's secret().
# YAML ends lines at CR too.
_MENTION = re.compile(rb"(?i)(?<![^\r\n])[^\r\n]*?(?:ec2.?secret|secret\()[^\r\n]*")
# Cluster API writes each command as a quoted item of runcmd, with \n between its lines.
_QUOTED_ITEM = re.compile(r"""[ \t]*- +["']""")
# One of the first two words has an =, which sets a reference apart from prose.
_REFERENCE = re.compile(r"(?i)[ \t]*#[ \t]*ec2secrets-file([ \t]+(?:[^ \t]+[ \t]+)?[^ \t=]*=.*)")
# The words of a line, up to a # that begins a word outside quotes.
_ABOVE_COMMENT = re.compile(r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^'"\\])*?(?=[ \t]#)""")
# Text that may have been meant as a reference, and a use of a file. Each gives the file's name.
_LIKE_A_REFERENCE = re.compile(r"(?i)ec2.?secrets?[-_: ]files?[^\w.]+(?:name=)?([\w.-]+)")
_PLACE = r"""\bec2secrets["', ]+place["', ]+(?:--(?:owner|mode|reload)[=, ]+\S+ +["']?)*"""
_IN_A_TEMPLATE = r"""(?:\{\{|~)[ (-]*secret\(["']"""
_USE = re.compile(rf"(?:/run/ec2secrets/secrets/|{_PLACE}|{_IN_A_TEMPLATE})(\w[\w.-]*)")
# What YAML libraries make of a long line: its last fields stand indented on the next.
_FOLDED = re.compile(rb"[^\r\n]*\r?\n +(?:key|stage|format|optional|boot)=[\w.-]+[ '\r\n]")
# "ec2secrets-file" in base64, at each of the three offsets that it can have.
_IN_BASE64 = (b"ZWMyc2VjcmV0cy1maWxl", b"VjMnNlY3JldHMtZmls", b"lYzJzZWNyZXRzLWZpbG")
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{32,}=*")
# Text that Jinja passes on as it is.
_RAW = re.compile(r"""(?s)\{%[-+]?\s*raw\b.*?(?:endraw|\Z)|\{\{ *["']\{\{[^\n]*""")

# For each field that names a source: its store, what an ARN has before the name, and the name.
# RDS and others put a ! in the secrets that they make. A parameter may end in :version or :label.
_SOURCES = {
    "secret": ("secretsmanager", "secret:", r"[\w/+=.@!-]{1,519}"),
    "parameter": ("ssm", "parameter/", r"[\w/.-]{1,2048}(?::[\w.-]{1,100})?"),
    "path": ("ssm", None, r"(?:/[\w.-]+)+/?"),
}
_CHOICES = {"format": ["env"], "optional": ["true", "false"], "boot": ["first"]}
_FIELDS = (*_SOURCES, "key", "stage", *_CHOICES)


class Reference(NamedTuple):
    name: str  # of the file
    store: str
    source: str  # a name, an ARN or a path. It may hold {instance_id} and {region}.
    key: str | None = None
    stage: str | None = None
    format: str | None = None  # env
    optional: bool = False
    boot: str | None = None  # first
    is_path: bool = False

    @property
    def is_arn(self) -> bool:
        return self.source.startswith("arn:")

    @property
    def region(self) -> str | None:
        """The region in an ARN. None means the instance's."""
        return self.source.split(":")[3] if self.is_arn else None

    def resolved(self, instance_id: str, region: str) -> Reference:
        """The reference with {instance_id} and {region} replaced."""
        source = self.source.replace("{instance_id}", instance_id).replace("{region}", region)
        return self._replace(source=source)

    def fields(self) -> str:
        noun = "path" if self.is_path else "parameter" if self.store == "ssm" else "secret"
        values = {noun: self.source, "key": self.key, "stage": self.stage, "format": self.format}
        values |= {"optional": "true" if self.optional else None, "boot": self.boot}
        return " ".join(f"{name}={shlex.quote(value)}" for name, value in values.items() if value)

    def line(self) -> str:
        return f"{_START} {self.name} {self.fields()}"


class _Malformed(Exception):
    """How a line is wrong. It quotes nothing of the line, which may be a payload's."""


def find(parts: Iterable[Part]) -> list[Reference]:
    """Return each reference once, in the order written, and refuse one that is malformed."""
    found: dict[str, Reference] = {}
    for part, offset, line in _lines(parts):
        if not (match := _REFERENCE.match(line)):
            continue
        try:
            reference = parse(match[1])
            if part.kind != SCRIPT and _FOLDED.match(part.body, offset):
                raise _Malformed("goes on in the next line: have YAML write it as a | block")
            if found.setdefault(reference.name, reference) != reference:
                raise _Malformed(f"gives the name {reference.name} to a second source")
        except _Malformed as problem:
            jinja = "has Jinja, which is not rendered here: use {instance_id} or {region}"
            cause = f"the reference on {_place(part, offset)} {jinja if '{{' in line else problem}"
            raise Failure(cause, _REMEDY, "bad-reference") from None
        if len(found) > limits.REFERENCES:
            cause = f"{part.where} is over the limit of {limits.REFERENCES} references"
            raise Failure(cause, "Take several values from one file", "too-large")
    return list(found.values())


def check_near_misses(parts: Sequence[Part], found: Sequence[Reference]) -> list[str]:
    """Refuse a line that only looks like a reference, if the user-data uses its file.

    Either sign alone may be harmless, such as prose or a line that is commented out. Return a
    warning for the first of each.
    """
    for part in parts:
        _refuse_a_template_without_raw(part)
    unread: dict[str, tuple[Part, int]] = {}
    used: dict[str, tuple[Part, int]] = {}
    for part, offset, line in [*_lines(parts), *_lines_in_base64(parts)]:
        for name in _LIKE_A_REFERENCE.findall(line):
            unread.setdefault(name, (part, offset))
        for name in () if line.lstrip().startswith("#") else _USE.findall(line):
            used.setdefault(name, (part, offset))
    for reference in found:
        unread.pop(reference.name, None)
        used.pop(reference.name, None)

    fault = "looks like a reference, but is not read as one"
    if both := sorted(unread.keys() & used.keys()):
        cause = f"{_place(*unread[both[0]])} {fault}, and the user-data uses its file {both[0]}"
        raise Failure(cause, f"{_REMEDY}, on one line of its own, and not encoded", "bad-reference")
    warnings = [f"{_place(*unread[name])} {fault}" for name in list(unread)[:1]]
    for name in list(used)[:1]:
        warnings.append(f"{_place(*used[name])} uses the file {name}, which no reference declares")
    return warnings


def _refuse_a_template_without_raw(part: Part) -> None:
    """cloud-init would fail to render `place`'s template, and skip the part with only a warning."""
    is_suspect = part.kind == JINJA and b"--template" in part.body
    if is_suspect and re.search(_IN_A_TEMPLATE, _RAW.sub("", part.body.decode(errors="replace"))):
        cause = f"{part.where} is Jinja for cloud-init, which does not know secret()"
        remedy = "Put the template for `place` between {% raw %} and {% endraw %}"
        raise Failure(cause, remedy, "bad-template")


def _lines_in_base64(parts: Sequence[Part]) -> Iterator[tuple[Part, int, str]]:
    """Yield the lines of each encoded file that has a reference, as in `write_files`."""
    for part in parts:
        has_one = any(word in part.body for word in _IN_BASE64)
        for match in _BASE64.finditer(part.body) if has_one else ():
            text = without_quoted_stubs(wrappings.from_base64(match[0]) or b"")
            for line in _MENTION.findall(text):
                yield part, match.start(), line.decode(errors="replace")


def parse(text: str) -> Reference:
    """Read what follows `# ec2secrets-file` on a line."""
    name, *words = _words(text)
    if not re.fullmatch(r"(?!\.)[A-Za-z0-9._-]{1,255}", name):
        raise _Malformed("needs a file name first: letters, digits and ._- with no leading dot")
    fields = _fields(words)
    nouns = fields.keys() & _SOURCES
    if len(nouns) != 1:
        raise _Malformed("needs exactly one source: secret=, parameter= or path=")
    noun = nouns.pop()
    if "stage" in fields and noun != "secret":
        raise _Malformed("has stage=, which is for secrets; a parameter takes :version or :label")

    store, arn_resource, pattern = _SOURCES[noun]
    reference = Reference(
        name,
        store,
        source=fields[noun],
        key=fields.get("key"),
        stage=fields.get("stage"),
        format=fields.get("format"),
        optional=fields.get("optional") == "true",
        boot=fields.get("boot"),
        is_path=noun == "path",
    )
    example = reference.resolved("i-0123456789abcdef0", "us-east-1").source
    if reference.is_arn and arn_resource:
        pattern = rf"arn:aws[a-z-]*:{store}:{REGION}:\d{{12}}:{arn_resource}{pattern}"
    if not re.fullmatch(pattern, example, re.ASCII):
        raise _Malformed(_why_no_source(noun, example))
    return reference


def _why_no_source(noun: str, source: str) -> str:
    if noun == "path":
        return "has a path= that is not like /prod/app"
    if re.search(":secret:[^:]+:", source):
        return "has more after a secret's ARN, as in ECS: write that as key= and stage="
    return f"has a {noun}= that is neither a {noun}'s name nor its ARN"


def _words(text: str) -> list[str]:
    """Split a line as a shell does."""
    if len(text.encode(errors="replace")) > limits.REFERENCE_LINE_BYTES:
        raise _Malformed(f"is over the limit of {limits.REFERENCE_LINE_BYTES:,} bytes")
    uncommented = _ABOVE_COMMENT.match(text)
    try:
        return shlex.split(uncommented[0] if uncommented else text) or [""]
    except ValueError:
        raise _Malformed("has an unclosed quote, or ends in a backslash") from None


def _fields(words: Sequence[str]) -> dict[str, str]:
    fields: dict[str, str] = {}
    for word in words:
        written, _, value = word.partition("=")
        field = written.lower()
        if field not in _FIELDS:
            raise _Malformed(f"has an unknown field; the fields are {', '.join(_FIELDS)}")
        if field in fields:
            raise _Malformed(f"has {field}= twice")
        if not value or not value.isprintable():
            raise _Malformed(f"has no printable value after {field}=")
        fields[field] = value.lower() if field in _CHOICES else value
        if field in _CHOICES and fields[field] not in _CHOICES[field]:
            raise _Malformed(f"must have {' or '.join(_CHOICES[field])} after {field}=")
    return fields


def texts(parts: Iterable[Part]) -> list[str]:
    """Each distinct line that mentions us, which is where settings are too."""
    return [line for _, _, line in _lines(parts)]


def _lines(parts: Iterable[Part]) -> Iterator[tuple[Part, int, str]]:
    """Yield each distinct line that mentions us, with its part and its offset there."""
    seen = set()
    for part in parts:
        if not part.kind and _START.encode("utf-16-le")[:-1] in part.body:
            cause = f"{part.where} has a reference, but is UTF-16 text"
            raise Failure(cause, "Save it as UTF-8", "bad-reference")
        if b"secret" not in part.body.lower():  # which is much quicker than the search below
            continue
        for match in _MENTION.finditer(without_quoted_stubs(part.body)):
            if match[0] not in seen:
                seen.add(match[0])
                for line in unquoted(match[0].decode(errors="surrogateescape")):
                    yield part, match.start(), line


def unquoted(line: str) -> list[str]:
    """The lines inside a quoted item of a YAML list, or else the line itself."""
    if _QUOTED_ITEM.match(line) and len(line) <= limits.QUOTED_ITEM_CHARACTERS:
        import yaml  # here, so that the commands that read no user-data do not pay for it

        with contextlib.suppress(Exception):  # PyYAML lets many kinds through
            text = yaml.safe_load(line.lstrip())[0].encode(errors="replace")
            return re.split("[\r\n]", without_quoted_stubs(text).decode())
    return [line]


def without_quoted_stubs(text: bytes) -> bytes:
    """Blank out each stub that a text quotes. It and its references are for another machine."""
    for start, end in finding.documents_in(text):
        if text.find(b"# ec2secrets-stub {", start, end) >= 0:
            text = text[:start] + b" " * (end - start) + text[end:]
    return text


def _place(part: Part, offset: int) -> str:
    return f"line {part.line_at(offset)} of {part.where}"


def add_page(members: dict[str, str], path: str, page: Mapping[str, str]) -> None:
    """Add some parameters to those found below a path, each under the rest of its name."""
    members |= {name.removeprefix(f"{path}/"): page[name] for name in page}
    if len(members) > limits.PATH_PARAMETERS:
        cause = f"{path} is over the limit of {limits.PATH_PARAMETERS:,} parameters"
        raise Failure(cause, "Name a path further down", "too-large")


def path_value(members: Mapping[str, str], path: str) -> bytes:
    """All the parameters below a path, as one JSON object."""
    if not members:
        raise Transient(f"there is no parameter below {path}", "Check the path", "not-found")
    return json.dumps(members, sort_keys=True, ensure_ascii=False).encode()


def file_content(reference: Reference, value: bytes) -> bytes | None:
    """Apply key= and format= to a value. None means that an optional key is absent."""
    if not (reference.key or reference.format):
        return value
    try:
        # A number is kept as the bytes that were written: 1.10 is not 1.1 to everyone.
        found = json.loads(value, parse_float=str.encode, parse_int=str.encode)
    except (ValueError, RecursionError):
        raise _bad_value(reference, "is not valid JSON") from None
    if not isinstance(found, dict):
        raise _bad_value(reference, "is not a JSON object")
    if key := reference.key:
        for step in [key] if key in found else key.split("."):
            if not isinstance(found, dict) or step not in found:
                if reference.optional:
                    return None
                raise _bad_value(reference, f"has no key {key}")
            found = found[step]
    text = _as_environment(reference, found) if reference.format else _as_text(found)
    return text.encode(errors="surrogatepass")


def _as_environment(reference: Reference, members: object) -> str:
    """Write NAME="value" lines. In double quotes, systemd and a shell have the same escapes."""
    if not isinstance(members, dict):
        raise _bad_value(reference, f"has no JSON object at {reference.key}, as format=env needs")
    lines = {}
    for member, value in members.items():
        name = re.sub("[^A-Za-z0-9_]", "_", member)
        text = re.sub(r'([\\"$`])', r"\\\1", _as_text(value))
        if name in lines:
            raise _bad_value(reference, "has two members that give a variable the same name")
        if not re.match(r"\D", name) or "\0" in text:
            raise _bad_value(reference, "has a name that is empty or begins with a digit, or a NUL")
        lines[name] = f'{name}="{text}"\n'
    return "".join(lines.values())


def _as_text(value: object) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: Any) -> str:
    if isinstance(value, dict):
        members = [f"{json.dumps(name)}: {_as_json(value[name])}" for name in value]
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_json, value)) + "]"
    return value.decode() if isinstance(value, bytes) else json.dumps(value)


def _bad_value(reference: Reference, fault: str) -> Failure:
    remedy = (
        "Correct the value, or key= and format=. Without those two, the file is the whole value"
    )
    return Failure(f"reference {reference.name}: {reference.source} {fault}", remedy, "bad-value")
