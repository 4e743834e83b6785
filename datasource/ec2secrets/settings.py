"""The settings under `datasource: Ec2Secrets:` in cloud-init's configuration."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Callable, NamedTuple
from urllib.parse import SplitResult, urlsplit

from .errors import Failure

ENDPOINT_FORM = "an http:// or https:// URL with no user name or query"
PROXY_FORM = "a URL like http://host:3128 or http://user:password@host:3128, percent-encoded"
_HOST = re.compile(r"[\w:-]{1,63}(\.[\w:-]{1,63})*\.?")  # a.example, 192.0.2.1 or ::1
_NEAR_TITLE = re.compile("ec2(.?secrets?)?", re.IGNORECASE)  # Ec2, ec2secrets or EC2_Secret
_SET_LINE = re.compile(r"[ \t]*#[ \t]*ec2secrets-set[ \t]+([\w-]+)[ \t]*=(.*)", re.DOTALL)
_NOT_FOR_THE_PUBLIC = re.compile(r"\w+_url=(?!https:)|\w+_proxy=.*@", re.IGNORECASE)
_NUMBER_OR_BOOLEAN = re.compile(r"true|false|(0|[1-9][0-9]{0,9})(\.[0-9]+)?")


class Settings(NamedTuple):
    deadline_seconds: float = 300
    endpoint_url: str | None = None
    use_fips_endpoint: bool = False
    use_dualstack_endpoint: bool = False
    https_proxy: str | None = None
    ca_bundle: str | None = None
    secretsmanager_endpoint_url: str | None = None
    ssm_endpoint_url: str | None = None
    forget_after_boot: bool = False

    def __repr__(self) -> str:
        return "Settings(...)"  # https_proxy may hold a password


def _url(text: object) -> SplitResult | None:
    if not isinstance(text, str) or not re.fullmatch(r"[!-~]{1,2000}", text):
        return None
    try:
        url = urlsplit(text)
        has_address = _HOST.fullmatch(url.hostname or "") and url.port != 0
    except ValueError:
        return None
    return url if has_address and not (url.query or url.fragment) else None


def is_endpoint(text: object) -> bool:
    url = _url(text)
    return url is not None and url.scheme in ("http", "https") and "@" not in url.netloc


def is_proxy(text: object) -> bool:
    url = _url(text)
    return url is not None and url.scheme == "http" and url.path in ("", "/")


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= 86400


def _is_path(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/") and value.isprintable()


_BOOLEAN = (lambda value: isinstance(value, bool), "true or false")
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "deadline_seconds": (_is_seconds, "a number above 0 and at most 86400"),
    "endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "use_fips_endpoint": _BOOLEAN,
    "use_dualstack_endpoint": _BOOLEAN,
    "https_proxy": (is_proxy, PROXY_FORM),
    "ca_bundle": (_is_path, "an absolute path"),
    "secretsmanager_endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "ssm_endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "forget_after_boot": _BOOLEAN,
}


def setting_error(cause: str) -> Failure:
    remedy = "Correct it under datasource: Ec2Secrets: in /etc/cloud/cloud.cfg.d"
    return Failure(cause, remedy, "bad-setting")


wrong = setting_error  # its released name


def refuse_misplaced(section: object, where: str) -> None:
    """Refuse a setting of ours in another section. Ignored, use_fips_endpoint would mislead."""
    for name in _RULES:
        if isinstance(section, dict) and name in section:
            raise setting_error(f"setting {name} has no effect {where}")


def from_lines(lines: Iterable[str]) -> dict[str, Any]:
    """Read the `# ec2secrets-set NAME=VALUE` lines among those of public user-data."""
    found: dict[str, Any] = {}
    for match in filter(None, map(_SET_LINE.match, lines)):
        name, text = match[1], match[2].rstrip()
        value = json.loads(text) if _NUMBER_OR_BOOLEAN.fullmatch(text) else text
        is_valid, form = _RULES.get(name, (None, f"one of {', '.join(_RULES)}"))
        if not is_valid or not is_valid(value):
            raise _line_error(name, form)
        if _NOT_FOR_THE_PUBLIC.match(f"{name}={text}"):
            raise _line_error(name, "https:// if it is an endpoint, and have no password")
        if " " in text or found.setdefault(name, value) != value:
            raise _line_error(name, "given one value, with no space in it")
    return found


def _line_error(name: str, form: str) -> Failure:
    remedy = "Correct it in the user-data's ec2secrets-set line, which is public"
    return Failure(f"setting {name} must be {form}", remedy, "bad-setting")


def parse(config: Mapping[str, Any], lines: Iterable[str] = ()) -> Settings:
    """Read our section of the merged configuration, over any settings in the user-data's lines.

    No value is quoted: one may be a password.
    """
    at_launch = from_lines(lines)
    sections = config.get("datasource") or {}
    for title, other in sections.items():
        if title != "Ec2Secrets" and _NEAR_TITLE.fullmatch(str(title)):
            refuse_misplaced(other, f"under datasource: {title}:")
    section = sections.get("Ec2Secrets")
    if section is None:
        return Settings(**at_launch)
    if not isinstance(section, dict):
        raise setting_error("the Ec2Secrets settings must be a mapping of names to values")
    for name, value in section.items():
        if name not in _RULES:
            # Without the space after its colon, YAML reads a whole line as the name.
            shown = re.split(r"[^\w-]", str(name), maxsplit=1)[0]
            raise setting_error(f"setting {shown} is unknown; the settings are {', '.join(_RULES)}")
        is_valid, form = _RULES[name]
        if value is not None and not is_valid(value):
            raise setting_error(f"setting {name} must be {form}")
    in_image = {name: value for name, value in section.items() if value is not None}
    return Settings(**{**at_launch, **in_image})
