"""Read a part that cloud-init renders with Jinja, without rendering it."""

from __future__ import annotations

import contextlib
import string
from collections.abc import Iterator

import jinja2

# Unicode sets these 32 code points aside for a program's own use. ASCII has 32 punctuation marks.
_STAND_INS = "".join(map(chr, range(0xFDD0, 0xFDF0)))
_HIDE = str.maketrans(string.punctuation, _STAND_INS)
_RESTORE = str.maketrans(_STAND_INS, string.punctuation)


def environment() -> jinja2.Environment:
    """Return an environment with cloud-init's syntax. It keeps every line end, for row numbers."""
    return jinja2.Environment(extensions=["jinja2.ext.do"], keep_trailing_newline=True)


def tokens(template: str) -> Iterator[tuple[int, str, str]]:
    """Yield the offset, type and text of each token, as far as the template is valid.

    The type is "data" for text outside Jinja's tags.
    """
    position = 0
    with contextlib.suppress(jinja2.TemplateSyntaxError):
        for _, token_type, text in environment().lex(template):
            position = template.find(text, position)  # the lexer skips the space before {%-
            if position < 0:  # Jinja 2.11 changes some rare line ends, such as a form feed
                return
            yield position, token_type, text
            position += len(text)


def hide_tags(template: str) -> tuple[str, dict[int, str]]:
    """Make a template fit for a YAML scanner, with every line on its own row.

    A tag's punctuation is replaced, so that YAML takes the tag for ordinary words. A line that both
    starts and ends with a tag, such as {% if a %}- b{% endif %}, is emptied. Return the new text,
    and the emptied lines by their rows.
    """
    hidden = []
    marked = []  # the template with NULs in place of its tags
    position = 0
    for start, token_type, text in tokens(template):
        if token_type == "data":
            continue
        data = template[position:start]
        hidden += [data, text.translate(_HIDE)]
        marked += [data, "\0" + "\0\n\0" * text.count("\n")]
        position = start + len(text)
    rest = template[position:]
    hidden_lines = "".join([*hidden, rest]).split("\n")
    marked_lines = "".join([*marked, rest]).split("\n")

    tag_lines = {}
    for row, line in enumerate(marked_lines):
        if line.lstrip().startswith("\0") and line.rstrip().endswith("\0"):
            tag_lines[row] = restore_tags(hidden_lines[row])
            hidden_lines[row] = ""
    return "\n".join(hidden_lines), tag_lines


def as_one_tag(text: str) -> str:
    """Replace all of a text's punctuation, as hide_tags() does with a tag's."""
    return text.translate(_HIDE)


def restore_tags(text: str) -> str:
    """Put back the punctuation that hide_tags() replaced."""
    return text.translate(_RESTORE)
