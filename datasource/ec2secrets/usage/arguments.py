"""The arguments of each command. The manual page and the completions are made from this parser."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import Any, Callable

from .. import __version__
from ..errors import Failure
from ..references import options
from . import guide, operands

Parser = argparse.ArgumentParser
_Check = Callable[[str, str], object]  # a function of references/options.py

_STUB_FORMS = "plain, gzip or base64; - is stdin"
_DEFAULT_REGION = "default: that of your AWS configuration"


def _formatter(prog: str) -> argparse.HelpFormatter:
    """Wrap help as the descriptions are wrapped. Finding the terminal's width is slow."""
    return argparse.RawDescriptionHelpFormatter(prog, width=78)


class _TopParser(Parser):
    def format_help(self) -> str:
        return guide.overview()  # argparse cannot put commands in groups


class _Once(argparse.Action):
    """Store an option's value, and refuse a second one, which argparse would silently prefer."""

    def __call__(
        self,
        parser: Parser,
        namespace: argparse.Namespace,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) is not None:
            raise Failure(f"{option_string} is given twice", "Give it once", "bad-argument")
        setattr(namespace, self.dest, values)


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Parse a command line. Raise a Failure for a value that would be wrong on any machine."""
    words = sys.argv[1:] if argv is None else argv
    named = [word for word in words[:1] if word in guide.COMMANDS]
    arguments = parser(named or guide.COMMANDS).parse_args(words)  # building them all is slow
    operands.read(arguments.command, arguments)
    return arguments


def parser(names: Iterable[str] = guide.COMMANDS) -> Parser:
    """Build the parser for the whole command line, with these commands."""
    top = _TopParser("ec2secrets", description=guide.DESCRIPTION, formatter_class=_formatter)
    top.add_argument("--version", action="version", version=f"ec2secrets {__version__}")
    commands = top.add_subparsers(
        dest="command", required=True, metavar="COMMAND", parser_class=Parser
    )
    for name in names:
        command_parser = commands.add_parser(
            name,
            help=guide.COMMANDS[name].summary,
            description=guide.description(name),
            formatter_class=_formatter,
        )
        add_arguments(name, command_parser)
    return top


def add_arguments(command: str, parser: Parser) -> None:
    """Give a parser the arguments of one command."""
    if command in _ARGUMENTS:
        _ARGUMENTS[command](parser)


def _flag(parser: Any, option: str, meaning: str) -> None:
    parser.add_argument(option, action="store_true", help=meaning)


def _repeatable(
    parser: Parser, option: str, value: str, meaning: str, check: _Check | None = None
) -> None:
    read = _reader(option, check)
    parser.add_argument(option, action="append", default=[], type=read, metavar=value, help=meaning)


def _once(
    parser: Parser, option: str, value: str, meaning: str, check: _Check | None = None
) -> None:
    read = _reader(option, check)
    parser.add_argument(option, action=_Once, type=read, metavar=value, help=meaning)


def _reader(option: str, check: _Check | None) -> Callable[[str], object]:
    """Return an option's `type`. argparse lets a Failure through, so the exit status is 1."""
    return lambda text: check(text, option) if check else text


def _as_written(check: _Check) -> _Check:
    """Keep a value's text once it has passed a check, for a command that prints it."""

    def checked(text: str, option: str) -> str:
        check(text, option)
        return text

    return checked


def _aws_options(parser: Parser) -> None:
    parser.add_argument("--profile", help="an AWS profile")
    parser.add_argument("--endpoint-url", metavar="URL", help="for this command's own calls")


def _store(parser: Parser, default: str | None = None) -> None:
    from ..aws.stores import STORES  # here, so that a node's commands do not load it

    parser.add_argument("--store", choices=STORES, default=default, help="default: secretsmanager")


def _search_options(parser: Parser) -> None:
    _store(parser)
    parser.add_argument("--region", help=_DEFAULT_REGION)
    _aws_options(parser)


def _publish(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a part of the payload; - is standard input")
    _store(parser, default="secretsmanager")
    add("--region", help=_DEFAULT_REGION)
    _flag(parser, "--keep", "nodes leave the chunks, so that many can boot")
    add(
        "--prefix",
        help="how the chunks' names begin (default: ec2secrets/<random>). With --keep, you can "
        "publish to it again",
    )
    add("--kms-key", metavar="KEY", help="a KMS key's id, ARN or alias")
    _repeatable(parser, "--tag", "KEY=VALUE", "may be repeated")
    _repeatable(parser, "--public", "FILE", "a part for the stub itself")
    _flag(parser, "--base64", "print the stub in base64, for a launch template")
    _flag(parser, "--loader", "add the loader, for an image without ec2secrets")
    _repeatable(parser, "--set", "NAME=VALUE", "a node's setting")
    _aws_options(parser)


def _loader(parser: Parser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="FILE", help="a public part; - is standard input")
    _flag(parser, "--part", "print the loader alone, as a text/part-handler")
    add("--region", help=_DEFAULT_REGION)
    _flag(parser, "--base64", "print it in base64, for a launch template")
    _flag(parser, "--gzip", "compress it, to make room for a longer script")
    _repeatable(parser, "--set", "NAME=VALUE", "a node's setting")
    _aws_options(parser)


def _inspect(parser: Parser) -> None:
    parser.add_argument("stub", metavar="FILE", help=f"any user-data: {_STUB_FORMS}")
    output = parser.add_mutually_exclusive_group()
    _flag(output, "--policy", "print only the policy")
    _flag(output, "--json", "print one JSON object")
    _flag(parser, "--online", "check what it names, in the stores")
    parser.add_argument("--region", help="the instance's, to narrow the policy for references")
    _aws_options(parser)


def _render(parser: Parser) -> None:
    parser.add_argument("file", metavar="FILE", help="a file with a declaration; - is stdin")


def _canary(parser: Parser) -> None:
    add = parser.add_argument
    add("--image", metavar="AMI", help="the image to prove")
    add("--instance-profile", metavar="NAME", help="that of your nodes, by name or ARN")
    add("--subnet", metavar="ID", help="default: the template's, or the default VPC's")
    _repeatable(parser, "--security-group", "ID", "may be repeated")
    add("--instance-type", metavar="TYPE", help="a Nitro type (default: t3.small or t4g.small)")
    add("--launch-template", metavar="NAME[:VERSION]", help="or its id; its user-data never runs")
    _store(parser)
    add("--prefix", help="how the chunks' names begin (default: ec2secrets/canary-<random>)")
    add("--kms-key", metavar="KEY", help="a KMS key's id, ARN or alias")
    _flag(parser, "--capa", "use CAPA's prefix, and the shape of its stub")
    _flag(parser, "--loader", "add the loader, for an image without ec2secrets")
    add("--references", metavar="FILE", help="user-data whose references the node must fetch too")
    _flag(parser, "--no-payload", "with --references, store no payload")
    _repeatable(parser, "--set", "NAME=VALUE", "a node's setting")
    add("--timeout", default="10m", metavar="AGE", help="default: %(default)s")
    _flag(parser, "--dry-run", "call nothing; show the plan and the policies")
    _flag(parser, "--json", "print one JSON object")
    add("--region", help=_DEFAULT_REGION)
    add("--profile", help="an AWS profile")


def _delete(parser: Parser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("stub", nargs="?", metavar="STUB", help=_STUB_FORMS)
    target.add_argument("--prefix", help="for when the stub is lost: a prefix that `list` shows")
    _search_options(parser)


def _list(parser: Parser) -> None:
    _flag(parser, "--json", "print one JSON array")
    _search_options(parser)


def _sweep(parser: Parser) -> None:
    parser.add_argument("--older-than", required=True, metavar="AGE", help="such as 90m, 24h or 7d")
    _flag(parser, "--capa", "take CAPA's payloads too")
    _flag(parser, "--yes", "delete; without this, only show")
    _search_options(parser)


def _enable(parser: Parser) -> None:
    _repeatable(parser, "--set", "NAME=VALUE", "change a setting; earlier ones are kept")
    _repeatable(parser, "--set-file", "NAME=FILE", "read it from a file, as a password must be")
    _repeatable(parser, "--unset", "NAME", "remove a setting")
    _flag(parser, "--reset", "keep nothing of the earlier file")


def _status(parser: Parser) -> None:
    output = parser.add_mutually_exclusive_group()
    _flag(output, "--json", "print one JSON object")
    _flag(output, "--prometheus", "print metrics, for node_exporter's textfile collector")
    _flag(parser, "--strict", "exit 1 for not-run too")
    _flag(parser, "--boot", "exit 1 only if this boot's delivery failed, or did not run")
    meaning = "as --strict, and exit 1 if a secret is older"
    _once(parser, "--max-age", "AGE", meaning, _as_written(options.seconds_in))


def _apply(parser: Parser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    meaning = "YAML with the key ec2secrets; - is standard input"
    source.add_argument("file", nargs="?", metavar="FILE", help=meaning)
    _flag(source, "--late-step", "what a first boot runs, once its users and packages exist")
    _flag(parser, "--dry-run", "only say what would change")


def _place(parser: Parser) -> None:
    parser.usage = "%(prog)s (NAME | --template FILE | --remove) DESTINATION [options]"
    add = parser.add_argument
    add("words", nargs="+", metavar="[NAME] DESTINATION", help="a reference's name, and a path")
    _once(parser, "--template", "FILE", 'Jinja, with secret("NAME"); - is standard input')
    _flag(parser, "--remove", "remove a placed file or block, and its record")
    _flag(parser, "--block", "own only a marked block of a file that others write too")
    _once(parser, "--owner", "USER[:GROUP]", "default: root", options.owner)
    _once(parser, "--mode", "MODE", "default: 0400", options.mode)
    meaning = "a systemd unit to reload on a change; may be repeated"
    _repeatable(parser, "--reload", "UNIT", meaning, options.unit)
    meaning = "a unit to restart, if a reload does not make it read the file"
    _repeatable(parser, "--restart", "UNIT", meaning, options.unit)
    meaning = "if this fails for a new file, the old one is put back"
    _once(parser, "--check", "COMMAND", meaning, options.command)
    _once(parser, "--on-change", "COMMAND", "a shell command to run on a change", options.command)
    _once(parser, "--timeout", "TIME", "for each of those commands (default: 2m)", options.timeout)


def _exec(parser: Parser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    meaning = "a variable with a reference's value; may be repeated"
    _repeatable(parser, "--env", "VARIABLE=NAME", meaning, options.variable)
    meaning = "the variables of a reference with format=env; may be repeated"
    _repeatable(parser, "--env-from", "NAME", meaning, options.reference_name)
    _once(parser, "--user", "USER", "run the command as this user", options.user)
    meaning = "a program, and its arguments"
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help=meaning)


def _refresh(parser: Parser) -> None:
    read = _reader("--every", _as_written(options.interval))
    parser.add_argument(
        "--every", type=read, metavar="AGE", help="also install a timer, such as for 1h"
    )
    _flag(parser, "--keep-going", "after a failure, still renew the files that it does not affect")


def _add(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the reference and its file")
    parser.add_argument("fields", nargs="+", metavar="FIELD", help="such as secret=prod/db")


def _remove(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of the reference")


def _finish(parser: Parser) -> None:
    _flag(parser, "--wait", "wait for cloud-init, and catch up with what the boot could not do")


def _forget(parser: Parser) -> None:
    _flag(parser, "--force", "even if cloud-init failed to run some of the payload")


def _nodeadm(parser: Parser) -> None:
    parser.add_argument("step", choices=("check-units", "configure"))


# The function that adds each command's arguments. A command that is not here has none.
_ARGUMENTS = {
    "publish": _publish,
    "loader": _loader,
    "inspect": _inspect,
    "render": _render,
    "canary": _canary,
    "delete": _delete,
    "list": _list,
    "sweep": _sweep,
    "enable": _enable,
    "status": _status,
    "apply": _apply,
    "place": _place,
    "exec": _exec,
    "refresh": _refresh,
    "add": _add,
    "remove": _remove,
    "finish": _finish,
    "forget": _forget,
    "nodeadm": _nodeadm,
}
