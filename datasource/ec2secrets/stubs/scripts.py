"""Just enough of the shell's syntax to tell a stub that a script runs from one that it quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator

_OTHER_LANGUAGE = re.compile(rb"(?:#(?:cloud-boothook|# template).*\n)?#!(?!.*sh\b)")
_DOCUMENT_START = re.compile(
    rb"""\n (?: [ \t]* (?i:mime-version:|content-type:)
              | (?=TUlNRS1W|Q29udGVu|H4sI)  # the same in base64, or gzip's mark
                (?P<base64> (?:[A-Za-z0-9+/]{64,76}\n)* [A-Za-z0-9+/=]+ ) )""",
    re.VERBOSE,
)
_DOCUMENTS_TRIED = 20
_BOUNDARY = re.compile(rb'(?i)boundary="?([^\s";]+)')
_TOKEN = re.compile(
    rb"""\\.                                    # an escaped character
       | (?<![^\s;]) \#[^\n]*                   # a comment
       | '[^']*' | "(?:\\.|[^"\\])*"            # a whole string
       | (?P<unclosed> ['"] )
       | <<<                                    # not a here-document
       | <<-? [ \t]* [\\'"]? (?P<word> [^\s'";&|<>()]+ ) ['"]?""",
    re.VERBOSE | re.DOTALL,
)


def documents_in(text: bytes) -> Iterator[tuple[int, int]]:
    """Where each MIME document in a text starts and ends, as it is or as base64."""
    position = 0
    for _ in range(_DOCUMENTS_TRIED):
        match = _DOCUMENT_START.search(text, position)
        if not match:
            return
        start = match.start() + 1
        position = match.end()
        if match["base64"]:
            yield start, position
        elif boundary := _BOUNDARY.search(text, start, start + 1024):
            closing = b"--%s--" % boundary[1]
            place = text.find(closing, start)
            position = len(text) if place < 0 else place + len(closing)
            yield start, position


def outside_documents(text: bytes) -> bytes:
    for start, end in reversed(list(documents_in(text))):
        text = text[:start] + text[end:]
    return text


def ends_inside_quotation(script: bytes) -> bool:
    """Whether the text that follows is in a string or a here-document."""
    if _OTHER_LANGUAGE.match(script):  # in which a stub can only be a string
        return True
    position = 0
    while token := _TOKEN.search(script, position):
        position = token.end()
        if token["unclosed"]:
            return True
        if token["word"]:
            terminator = re.compile(rb"\n\t*%s\n" % re.escape(token["word"]))
            end = terminator.search(script, position)
            if not end:
                return True
            position = end.end()
    return False
