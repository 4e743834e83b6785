"""The head of a MIME document or part, as tools and people really write it."""

from __future__ import annotations

import re
from typing import NamedTuple

from ec2secrets import limits

_LINE = re.compile(rb"([A-Za-z][\w-]*):(.*(?:\n[ \t]+[^\s#].*)*)(?:\n|\Z)")
_BLANK = re.compile(rb"[ \t]*\r?\n|\s*\Z")
_DOCUMENT = re.compile(
    rb"(?:\xef\xbb\xbf)?\s*(?:From .*\n)?"
    rb"(?=(?:[A-Za-z][\w-]*:.*\n(?:[ \t].*\n)*)*?(?:content-type|mime-version):)",
    re.IGNORECASE,
)
_FRAMING = re.compile("content-.*|mime-version", re.IGNORECASE)
_USUAL = re.compile(
    f"{_FRAMING.pattern}|merge-type|launch-index|(?-i:X-.*|Date|From|Subject|To)|x-merge-type",
    re.IGNORECASE,
)
_MEDIA_TYPE = re.compile(r"([\w.+-]{1,127}/[\w.+-]{1,127})(?:[;\s]|$)", re.ASCII)


class Head(NamedTuple):
    fields: list[tuple[str, str]]
    size: int  # where the body starts
    ended: bool  # by a blank line
    doubtful: bool  # some line may be the body's, such as YAML's `runcmd:`

    def __repr__(self) -> str:
        return f"Head(size={self.size})"

    def values(self, name: str) -> list[str]:
        return [value for key, value in self.fields if key.lower() == name]

    def media_types(self) -> set[str]:
        """Some tools write `charset="us-ascii"` as a second Content-Type, which names no type."""
        matches = map(_MEDIA_TYPE.match, self.values("content-type"))
        return {match[1].lower() for match in matches if match}

    def parameter(self, header: str, name: str) -> str:
        pattern = rf'(?:^|;)\s*{name}\s*=\s*(?:"([^"]*)"|([^;\s]*))'
        match = re.search(pattern, ";".join(self.values(header)), re.IGNORECASE)
        return (match[1] or match[2] or "") if match else ""

    def filename(self) -> str:
        """The part's file name, in the characters that cloud-init keeps."""
        name = self.parameter("content-disposition", "filename")
        name = name or self.parameter("content-type", "name")
        return re.sub(r"[^A-Za-z0-9_.()-]", "", name.replace("/", "_"))[:200]

    def passed_on(self) -> tuple[tuple[str, str], ...]:
        return tuple(field for field in self.fields if not _FRAMING.fullmatch(field[0]))


def document_start(data: memoryview) -> int | None:
    """Where the headers begin, if `data` is a MIME document."""
    match = _DOCUMENT.match(data[: limits.MIME_HEADER_BYTES])
    return match.end() if match else None


def read(data: memoryview) -> Head:
    fields, size, doubtful = [], 0, False
    while size <= limits.MIME_HEADER_BYTES and (
        line := _LINE.match(data[: 2 * limits.MIME_HEADER_BYTES], size)
    ):
        name, value = line[1].decode(), line[2].decode("latin-1")
        folded_mid_value = any(not row.rstrip().endswith(";") for row in value.split("\n")[:-1])
        doubtful = doubtful or folded_mid_value or not _USUAL.fullmatch(name)
        fields.append((name, re.sub(r"\r?\n|[\0-\x08\x0b-\x1f]", "", value).strip()))
        size = line.end()
    blank = _BLANK.match(data, size)
    return Head(fields, blank.end() if blank else size, bool(blank), doubtful)
