"""ec2secrets place: write a referenced value or a template to a path, now and on every boot."""

from __future__ import annotations

import os
import re
from argparse import Namespace

from .. import limits
from ..after import place
from ..errors import Failure
from ..node.placement import Placement
from .terminal import complain, read_file

_USAGE = (
    "Write `place NAME DESTINATION`, `place --template FILE DESTINATION` or `--remove DESTINATION`"
)
_FORMS = {
    "mode": ("0?[0-7]{3}", "three octal digits, such as 0440"),
    "owner": (r"[\w.@$-]+(:[\w.@$-]+)?", "USER or USER:GROUP"),
    "reload": (r"\w[\w:.@\\-]{0,254}", "the name of one systemd unit"),
}


def run(arguments: Namespace) -> int:
    *names, destination = arguments.words
    ways = len(names) + (arguments.template is not None) + arguments.remove
    if ways != 1 or not destination or destination.endswith("/"):
        raise Failure("place needs one source, and a file's path", _USAGE, "bad-argument")
    destination = os.path.abspath(destination)
    if arguments.remove:
        place.remove(destination)
        print(f"removed {destination}")
        return 0

    for option, (pattern, form) in _FORMS.items():
        given = getattr(arguments, option)
        if given is not None and not re.fullmatch(pattern, given, re.ASCII):
            raise Failure(f"--{option} must be {form}", "Correct it", "bad-argument")
    wanted = Placement(
        destination=destination,
        name=names[0] if names else None,
        template=None if names else _template(arguments.template),
        owner=arguments.owner,
        mode=int(arguments.mode, 8),
        reload=arguments.reload and _whole_name(arguments.reload),
    )
    if absent := place.place(wanted):
        complain(f"reference {absent} has no file, so {destination} is left as it is")
    else:
        print(f"placed {destination}")
    return 0


def _whole_name(unit: str) -> str:
    """nginx and nginx.service are one unit, which is to be reloaded once."""
    kinds = (".service", ".socket", ".target", ".mount", ".timer", ".path")
    return unit if unit.endswith(kinds) else f"{unit}.service"


def _template(path: str) -> str:
    file = read_file(path)
    if len(file.content) > limits.TEMPLATE_BYTES:
        cause = f"{file.name} is over the limit of {limits.TEMPLATE_BYTES >> 10} KiB"
        raise Failure(cause, "Keep the secret part in a file of its own", "too-large")
    try:
        text = file.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise Failure(
            f"{file.name} is not UTF-8 text", "Save it as UTF-8", "bad-template"
        ) from None
    if not text.strip():
        raise Failure(f"{file.name} is empty", "Check what wrote it", "bad-template")
    return text
