"""Each promise in docs/security.md has a boot that `make test` runs on both kinds of image."""

import functools
import importlib
import re

import pytest

from tests.sandbox import REPOSITORY


def promised_situations():
    """The first cell of each row in the table of promises."""
    page = (REPOSITORY / "docs/security.md").read_text()
    section = page.split("## Promises")[1].split("\n## ")[0]
    _heading, *cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    return cells


def marks_of_each_boot_test():
    for path in sorted(REPOSITORY.glob("tests/boot/test_*.py")):
        module = importlib.import_module(f"tests.boot.{path.stem}")
        for name, function in vars(module).items():
            if name.startswith("test_"):
                yield getattr(function, "pytestmark", [])


def kinds_of_image(marks):
    """The kinds on which `make test` runs a test with these marks. See tests/support/ways.py."""
    for mark in marks:
        if mark.name == "parametrize" and mark.args[0] == "way":
            # A way that only `make test-all` runs is a pytest.param, and not a string.
            return {way.split("-")[0] for way in mark.args[1] if isinstance(way, str)}
    return {"datasource"}


@functools.cache
def marked_promises():
    """The words of each `promise` mark, with the kinds of image that its test runs on."""
    return [
        (mark.args[0], kinds_of_image(marks))
        for marks in marks_of_each_boot_test()
        for mark in marks
        if mark.name == "promise"
    ]


@pytest.mark.parametrize("situation", promised_situations())
def test_each_promise_has_boots_on_both_kinds_of_image(situation):
    kinds = {kind for words, kinds in marked_promises() if words in situation for kind in kinds}
    assert kinds == {"datasource", "loader"}


def test_each_mark_quotes_exactly_one_promise():
    assert marked_promises()
    for words, _ in marked_promises():
        assert sum(words in situation for situation in promised_situations()) == 1, words
