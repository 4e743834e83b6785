"""A node's settings: from cloud-init's configuration, and from lines in the public user-data.

Error messages never quote a setting's value, because a proxy's address may hold a password.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from .errors import Failure

if TYPE_CHECKING:
    from urllib.parse import SplitResult

ENDPOINT_FORM = "an http:// or https:// URL with no user name or query"
PROXY_FORM = "a URL like http://host:3128 or http://user:password@host:3128, percent-encoded"
REGION = r"[a-z]{2,8}(?:-[a-z]{1,16}){1,3}-\d{1,2}"  # us-east-1, us-gov-west-1 or eusc-de-east-1

# These patterns are compiled on first use, since most boots need none of them.
_HOST = r"[\w:-]{1,63}(\.[\w:-]{1,63})*\.?"  # a.example, 192.0.2.1 or ::1
_SIMILAR_SECTION_NAME = r"(?i)ec2(.?secrets?)?"  # Ec2, ec2secrets or EC2_Secret
_SET_LINE = r"(?s)[ \t]*#[ \t]*ec2secrets-set[ \t]+([\w-]+)[ \t]*=(.*)"
_UNSAFE_IN_PUBLIC = r"(?i)\w+_url=(?!https:)|\w+_proxy=.*@"  # no TLS, or a password
_NUMBER_OR_BOOLEAN = r"true|false|(0|[1-9][0-9]{0,9})(\.[0-9]+)?"
_LONGEST_NEAR_MISS = 300  # characters of a line that are compared with a setting's form


class Settings(NamedTuple):
    """Every setting, with its default. docs/settings.md explains them."""

    deadline_seconds: float = 300
    endpoint_url: str | None = None
    use_fips_endpoint: bool = False
    use_dualstack_endpoint: bool = False
    https_proxy: str | None = None
    ca_bundle: str | None = None
    secretsmanager_endpoint_url: str | None = None
    ssm_endpoint_url: str | None = None
    forget_after_boot: bool = False
    offline_boot: bool = False
    failover_region: str | None = None
    sts_endpoint_url: str | None = None

    def __repr__(self) -> str:
        return "Settings(...)"  # https_proxy may hold a password


def parse(config: Mapping[str, Any], lines: Iterable[str] = ()) -> Settings:
    """Combine the user-data's setting lines with cloud-init's configuration, which wins."""
    at_launch = from_lines(lines)
    in_image = _from_config(config)
    return Settings(**{**at_launch, **in_image})


def overridden(config: Mapping[str, Any], lines: Iterable[str]) -> list[str]:
    """Return a warning for each setting line to which the image gives another value."""
    in_image = _from_config(config)
    return [
        f"the user-data's setting {name} has no effect, because the image sets another value. "
        f"Remove it from the image, as with `ec2secrets enable --unset {name}`"
        for name, value in from_lines(lines).items()
        if in_image.get(name, value) != value
    ]


def well_formed(lines: Iterable[str]) -> list[str]:
    """Return the lines that have the form of a setting, whatever their names and values."""
    return [line for line in lines if re.match(_SET_LINE, line)]


def from_lines(lines: Iterable[str]) -> dict[str, Any]:
    """Read the `# ec2secrets-set NAME=VALUE` lines among the lines of public user-data."""
    found: dict[str, Any] = {}
    for line in lines:
        match = re.match(_SET_LINE, line)
        if not match:
            _refuse_near_miss(line)
            continue
        name = match[1]
        text = match[2].rstrip()
        value = json.loads(text) if re.fullmatch(_NUMBER_OR_BOOLEAN, text) else text
        if name not in _RULES:
            raise _line_error(name, f"one of {', '.join(_RULES)}")
        is_valid, form = _RULES[name]
        if not is_valid(value):
            raise _line_error(name, form)
        if re.match(_UNSAFE_IN_PUBLIC, f"{name}={text}"):
            raise _line_error(name, "https:// if it is an endpoint, and have no password")
        has_another_value = name in found and found[name] != value
        if " " in text or has_another_value:
            raise _line_error(name, "given one value, with no space in it")
        found[name] = value
    return found


def _refuse_near_miss(line: str) -> None:
    """Raise if a line that is not read as a setting was plainly meant as one. Prose may pass."""
    any_name = "|".join(_RULES).replace("_", "[-_]")
    marker = r"ec2.?secrets?[\W_]*set(?:s|t|tings?)?\b"
    comment = r"""[^#'"]*\#\s*"""  # a line's first #, unless it may be inside a string
    near_miss = rf"""(?ix)
          (?: {comment} {marker} | \s* ec2secrets-set\b )
          (?: \W+ (?: [\w-]+\s+ )? [\w.-]*\s*=      # an = in the first two words
            | \W+ (?: {any_name} )\b )              # a name with no =
        | {comment} ec2.?secrets?[\w-]* \W+ (?: {any_name} ) \s*[=:]    # another marker
        | \s* \#? \s* ec2secrets-set [\s:]* $                           # nothing after the marker
    """
    if re.match(near_miss, line[:_LONGEST_NEAR_MISS]):
        name = re.search(any_name, line, re.IGNORECASE)
        subject = f"the line for setting {name[0]}" if name else "a line for a setting"
        remedy = "Write it as `# ec2secrets-set NAME=VALUE`, on a line of its own"
        raise Failure(f"{subject} is malformed", remedy, "bad-setting")


def _from_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """Read the settings under `datasource: Ec2Secrets:`. One that is null counts as not set."""
    sections = config.get("datasource") or {}
    for title, other_section in sections.items():
        if title != "Ec2Secrets" and re.fullmatch(_SIMILAR_SECTION_NAME, str(title)):
            refuse_misplaced(other_section, f"under datasource: {title}:")
    section = sections.get("Ec2Secrets")
    if section is None:
        return {}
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
    return {name: value for name, value in section.items() if value is not None}


def refuse_misplaced(section: object, where: str) -> None:
    """Raise if another section of the configuration has one of our settings.

    It would be ignored there, and a user could believe, for example, that FIPS is in use.
    """
    for name in _RULES:
        if isinstance(section, dict) and name in section:
            raise setting_error(f"setting {name} has no effect {where}")


def setting_error(cause: str) -> Failure:
    """Return the failure for a wrong setting in cloud-init's configuration."""
    remedy = "Correct it under datasource: Ec2Secrets: in /etc/cloud/cloud.cfg.d"
    return Failure(cause, remedy, "bad-setting")


def _line_error(name: str, form: str) -> Failure:
    remedy = "Correct it in the user-data's ec2secrets-set line, which is public"
    return Failure(f"setting {name} must be {form}", remedy, "bad-setting")


def is_endpoint(text: object) -> bool:
    """Tell whether a value has ENDPOINT_FORM."""
    url = _parse_url(text)
    return url is not None and url.scheme in ("http", "https") and "@" not in url.netloc


def is_proxy(text: object) -> bool:
    """Tell whether a value has PROXY_FORM."""
    url = _parse_url(text)
    return url is not None and url.scheme == "http" and url.path in ("", "/")


def _parse_url(text: object) -> SplitResult | None:
    """Return the parts of a URL that has a host and no query, or None for any other value."""
    if not isinstance(text, str) or not re.fullmatch(r"[!-~]{1,2000}", text):
        return None
    from urllib.parse import urlsplit  # here, so that `status` and `place` do not load it

    try:
        url = urlsplit(text)
        has_address = re.fullmatch(_HOST, url.hostname or "") and url.port != 0
    except ValueError:
        return None
    if not has_address or url.query or url.fragment:
        return None
    return url


def _is_boolean(value: object) -> bool:
    return isinstance(value, bool)


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value <= 86400


def _is_absolute_path(value: object) -> bool:
    return isinstance(value, str) and value.startswith("/") and value.isprintable()


def _is_region(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(REGION, value, re.ASCII))


# For each setting: the check of its value, and the words that describe a valid one.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "deadline_seconds": (_is_seconds, "a number above 0 and at most 86400"),
    "endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "use_fips_endpoint": (_is_boolean, "true or false"),
    "use_dualstack_endpoint": (_is_boolean, "true or false"),
    "https_proxy": (is_proxy, PROXY_FORM),
    "ca_bundle": (_is_absolute_path, "an absolute path"),
    "secretsmanager_endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "ssm_endpoint_url": (is_endpoint, ENDPOINT_FORM),
    "forget_after_boot": (_is_boolean, "true or false"),
    "offline_boot": (_is_boolean, "true or false"),
    "failover_region": (_is_region, "a region such as us-west-2"),
    "sts_endpoint_url": (is_endpoint, ENDPOINT_FORM),
}
