"""Make Python source short enough for user-data, without changing what it does.

This cuts the text itself. `ast.unparse` writes differently from one Python to the next.
"""

from __future__ import annotations

import ast
import io
import itertools
import re
import tokenize
from collections.abc import Iterator

_Place = tuple[int, int]  # a line, from 1, and a column


def stripped(source: str) -> str:
    """Drop comments, docstrings, annotations and spare white space.

    The source must be ASCII, and only its docstrings may be strings of several lines.
    """
    starts = [0, 0, *itertools.accumulate(map(len, source.splitlines(keepends=True)))]
    unwanted: set[int] = set()
    for (line, column), (end_line, end_column) in [*_for_readers(source), *_spacing(source)]:
        unwanted.update(range(starts[line] + column, starts[end_line] + end_column))
    text = "".join(letter for place, letter in enumerate(source) if place not in unwanted)
    text = re.sub(r"(?m)^(    )+", lambda indent: " " * (len(indent[0]) // 4), text)
    text = re.sub(r"(?m)^class \w+\(Exception\):$", r"\g<0>pass", text)  # it had only a docstring
    text = re.sub(r"(?m)(?<=^import )\w+(\nimport \w+)+", _one_import, text)
    return "".join(f"{line}\n" for line in text.splitlines() if line.strip())


def _one_import(names: re.Match[str]) -> str:
    return names[0].replace("\nimport ", ",")


def _for_readers(source: str) -> Iterator[tuple[_Place, _Place]]:
    """The spans of docstrings, annotations, and the imports that only annotations need."""
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_for_types = isinstance(node, ast.ImportFrom) and node.module in ("__future__", "typing")
        if isinstance(node, ast.stmt) and (is_docstring or is_for_types):
            yield (node.lineno, node.col_offset), _end(node)
        for field, mark in (("annotation", ":"), ("returns", "->")):
            if hint := getattr(node, field, None):
                column = lines[hint.lineno - 1].rindex(mark, 0, hint.col_offset)
                yield (hint.lineno, column), _end(hint)


def _spacing(source: str) -> Iterator[tuple[_Place, _Place]]:
    """The spans of comments, and of white space beside punctuation."""
    tokens = list(tokenize.generate_tokens(io.StringIO(source).readline))
    code = [token for token in tokens if token.type not in (tokenize.COMMENT, tokenize.NL)]
    layout = (tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)
    yield from ((token.start, token.end) for token in tokens if token.type == tokenize.COMMENT)
    for left, right in zip(code, code[1:]):
        is_beside_punctuation = tokenize.OP in (left.type, right.type) and right.string != "."
        if left.type not in layout and (is_beside_punctuation or right.type == tokenize.NEWLINE):
            yield left.end, right.start


def _end(node: ast.stmt | ast.expr) -> _Place:
    return node.end_lineno or 0, node.end_col_offset or 0
