"""Turn the options of `ec2secrets enable` into settings. No message quotes a value."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from .. import settings
from ..errors import Failure
from ..image.config_file import has_password
from .terminal import read_file

_DEFAULTS = settings.Settings()._asdict()
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def apply(arguments: Namespace, earlier: Mapping[str, Any]) -> dict[str, Any]:
    """The earlier settings, changed as the options ask, and checked."""
    given = dict(_split(pair, "--set NAME=VALUE") for pair in arguments.set)
    if has_password(given):
        raise Failure(
            "a proxy's password must not be an argument, which other users can see",
            "Put the whole URL in a file, and use --set-file https_proxy=FILE",
            "bad-argument",
        )
    for pair in arguments.set_file:
        name, path = _split(pair, "--set-file NAME=FILE")
        given[name] = _text_of(path, name)

    result = {name: value for name, value in earlier.items() if name not in arguments.unset}
    for name in arguments.unset:
        if name in given:
            raise Failure(
                f"setting {name} is both set and unset", "Give only one of the two", "bad-argument"
            )
        if name not in earlier:
            _check({name: None})
    result.update({name: _value(name, text.strip()) for name, text in given.items()})
    _check(result)
    return result


def _split(pair: str, form: str) -> tuple[str, str]:
    match = re.fullmatch(r"([\w-]+)=(.*)", pair, re.DOTALL)
    if not match:
        raise Failure(
            "a setting has no name, or no = after it", f"Write it as {form}", "bad-argument"
        )
    return match[1], match[2]


def _text_of(path: str, name: str) -> str:
    # It may be the value itself, which the next message would quote.
    if "://" in path or ("@" in path and not os.path.exists(path)):
        raise Failure(
            f"--set-file {name} was given a URL",
            "Give the path of a file that holds it",
            "bad-argument",
        )
    file = read_file(path)
    if not file.content.strip():
        raise Failure(
            f"{file.name} is empty",
            f"Put the value of {name} in it, or use --unset",
            "bad-argument",
        )
    return file.content.decode(errors="surrogateescape")


def _value(name: str, text: str) -> object:
    """What is not clearly a number or a boolean stays text, so that a mistake is refused."""
    default = _DEFAULTS.get(name)
    if not text:
        return None
    if isinstance(default, bool):
        return _BOOLEANS.get(text.lower(), text)
    if isinstance(default, int) and re.fullmatch(r"[0-9]{1,20}([.][0-9]+)?", text):
        return float(text) if "." in text else int(text)
    return text


def _check(section: Mapping[str, Any]) -> None:
    try:
        settings.parse({"datasource": {"Ec2Secrets": section}})
    except Failure as failure:
        raise Failure(
            failure.cause, "Correct it with --set, or remove it with --unset", "bad-setting"
        ) from None
