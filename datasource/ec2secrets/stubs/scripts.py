"""Just enough of the shell's syntax to tell a stub that a script runs from one that it quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator

_SHELL = re.compile(rb"#!.*sh\b")
_DOCUMENT_START = re.compile(
    rb"""\n (?: (?i:mime-version:|content-type:)
              | (?P<base64> (?:TUlNRS1W|H4sI) [A-Za-z0-9+/=]+ ) )  # "MIME-V", or gzip's mark""",
    re.VERBOSE,
)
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


def documents_in(script: bytes) -> Iterator[tuple[int, int]]:
    """Where each MIME document in a shell script starts and ends, as text or as base64."""
    if not _SHELL.match(script):
        return
    for match in _DOCUMENT_START.finditer(script):
        start = match.start() + 1
        if match["base64"]:
            yield start, match.end()
        elif boundary := _BOUNDARY.search(script, start, start + 1024):
            closing = b"\n--%s--" % boundary[1]
            place = script.find(closing, start)
            yield start, len(script) if place < 0 else place + len(closing)


def ends_inside_quotation(script: bytes) -> bool:
    """Whether the text that follows is in a string or a here-document."""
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
