"""The `ec2secrets` command on a stock image. The archive's __main__.py calls main()."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

from ..after import copies
from ..cli import main as cli
from . import supplies

COMMANDS = ("status", "place", "refresh", "finish", "forget")


def main(argv: Sequence[str]) -> int:
    name = argv[0] if argv else "-"
    if name not in COMMANDS and not name.startswith("-"):
        sys.exit(f"ec2secrets: on a stock image, the commands are {', '.join(COMMANDS)}")
    supplies.sign_without_botocore()
    copies.drop_user_data = _drop_user_data
    return cli.main(argv)


def _drop_user_data(datasource: Any) -> None:
    from . import handover  # here, so that only `forget` pays for loading cloud-init

    handover.drop_user_data(datasource)
