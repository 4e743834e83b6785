"""ec2secrets loader: print public user-data with the loader above it, or the loader alone."""

from __future__ import annotations

from argparse import Namespace

from ..errors import Failure
from ..publishing.stock_images import loader
from .publish import pairs, print_whole
from .terminal import complain, read_file


def run(arguments: Namespace) -> int:
    if arguments.part == bool(arguments.files) or (arguments.part and arguments.base64):
        remedy = "Write `loader [--base64] FILE...` or `loader --part`"
        raise Failure("loader needs either files or --part", remedy, "bad-argument")
    if arguments.files.count("-") > 1:
        raise Failure("standard input is named twice", "Give - once", "bad-argument")
    made = loader(
        [read_file(path) for path in arguments.files],
        region=arguments.region,
        settings=pairs(arguments.set, "--set must be NAME=VALUE"),
        base64=arguments.base64,
        profile=arguments.profile,
        endpoint_url=arguments.endpoint_url,
    )
    text = made.part if arguments.part else made.user_data
    print_whole(text + "\n" if arguments.base64 else text)
    for warning in made.warnings:
        complain(f"warning: {warning}.")
    return 0
