"""Render the template of a placed file, in which secret("NAME") gives a reference's value.

Jinja is slow to import and most placed files have no template, so each function imports it.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Callable

from ..errors import Failure


class NoValue(Exception):
    """A placement needs a reference that has no value. The argument is the reference's name."""


class Absent(NoValue):
    """The reference is optional, and the store does not have it."""


def render(
    template: str, value_of: Callable[[str], bytes], instance: Mapping[str, str] | None = None
) -> bytes:
    """Render Jinja. A value is only ever data, and its bytes survive even if they are not text.

    `instance` has the facts for {{ instance.id }} and the like. It is only indexed, and only for
    a fact that the template uses. A KeyError means that the fact is not known.
    """
    import jinja2

    from . import jinja_dialect
    from .filters import as_bytes, as_text

    def secret(name: str) -> str | jinja2.Undefined:
        try:
            return as_text(value_of(name))
        except Absent:  # the template may allow for that, with `is defined` or `default`
            return jinja2.StrictUndefined(hint=name, exc=Absent)  # type: ignore[arg-type]

    facts = jinja_dialect.Instance({} if instance is None else instance)
    with _errors_as_failures():
        return as_bytes(jinja_dialect.compiled(template).render(secret=secret, instance=facts))


def names_in(template: str) -> dict[str, int]:
    """Return each name that is written out in a call of secret(), with the first line that has it.

    A call counts in whichever branch. Raise a Failure if the template cannot be parsed.
    """
    from jinja2 import nodes

    from . import jinja_dialect

    with _errors_as_failures():
        calls = list(jinja_dialect.tree_of(template).find_all(nodes.Call))
    arguments = []
    for call in calls:
        if isinstance(call.node, nodes.Name) and call.node.name == "secret":
            arguments += [*call.args, *(keyword.value for keyword in call.kwargs)]
    written_out = [each for each in arguments if isinstance(each, nodes.Const)]
    return {str(each.value): each.lineno for each in reversed(written_out)}


@contextlib.contextmanager
def _errors_as_failures() -> Iterator[None]:
    try:
        yield
    except (NoValue, Failure):
        raise
    except Exception as error:
        from . import jinja_mistakes

        raise jinja_mistakes.from_error(error).failure() from None
