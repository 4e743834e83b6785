"""Find the mistakes in the ec2secrets commands of user-data, and in the templates that they read.

A node would meet each only when it runs that command. Nothing is said of what the shell or
cloud-init's Jinja computes, and no message quotes the user-data.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from ...errors import Failure
from ...references import options, rendering
from ...references.filters import as_bytes
from ...references.lines import Line
from ...references.mistake_lists import Mistake
from ...userdata.parts import Part
from . import finding
from .sources import MISREAD_NUMBER, Text


def mistakes(members: Sequence[Part]) -> Iterator[Mistake]:
    """Yield the mistakes of each command, and then those of its template."""
    for use in finding.uses_in(members):
        if use.is_misspelt:
            cause = "the program's name is misspelt"
            yield Mistake.on(use.line, Failure(cause, "Write ec2secrets", "bad-argument"))
        if MISREAD_NUMBER in use.words:
            cause = "YAML turns a number that begins with 0 into another, such as 0400 into 256"
            yield Mistake.on(use.line, Failure(cause, "Put it in quotes", "bad-argument"))
        for failure in use.trial.failures:
            yield Mistake.on(use.line, failure)
        if use.indented_end:
            cause = "the here-document does not end here, so the script's rest is in the template"
            failure = Failure(cause, "Remove the spaces from this line", "bad-template")
            yield Mistake.on(use.indented_end, failure)
        if use.template:
            yield from _mistakes_in_template(use.template)


def names_for_templates(members: Sequence[Part]) -> dict[str, Line]:
    """Return each name that a template gives to secret(), with the first command that needs it.

    A name that some command may add is left out. The templates must have no mistake.
    """
    uses = list(finding.uses_in(members))
    if any(use.words[0] == "apply" for use in uses):  # its file may declare any name
        return {}
    added = {name for use in uses if use.words[0] == "add" for name in use.words[1:2]}
    needed: dict[str, Line] = {}
    for use in uses:
        names = rendering.names_in(use.template.text) if use.template else {}
        for name in sorted(names.keys() - added):
            if re.fullmatch(r"\w[\w.-]*", name):
                needed.setdefault(name, use.line)
    return needed


def _mistakes_in_template(template: Text) -> Iterator[Mistake]:
    from ...references import jinja_mistakes  # here, because Jinja is slow to import

    try:
        text = options.template(as_bytes(template.text), "the template")
    except Failure as failure:
        yield Mistake.on(template.line(0), failure)
        return
    for mistake in jinja_mistakes.find(text):
        cause = f"the template fails on its line {mistake.line}: {mistake.fault}"
        line = template.line(mistake.line - 1)
        yield Mistake.on(line, Failure(cause, mistake.remedy, "bad-template"))
