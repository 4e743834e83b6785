"""Deliver an EC2 instance's user-data from AWS Secrets Manager or SSM, in one boot.

The folders are grouped by when their code runs:

    at boot, as root    the files here, node/, references/, stubs/, aws/ and userdata/
    on a stock image    loading/, and then the code for a boot
    with references     secretfiles/
    later on the node   finishing/, forgetting/ and reporting/
    in an image build   image/
    on a workstation    publishing/

Start reading at DataSourceEc2Secrets.py. `__all__` is the Python API: see docs/python.md.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .publishing.api import *  # noqa: F403

__version__ = "0.5.0"
_FUNCTIONS = ["canary", "delete", "inspect", "loader", "publish"]
_TYPES = [
    "Deletion",
    "Failure",
    "Inspection",
    "PartSummary",
    "Pointer",
    "Published",
    "Reference",
    "StoreName",
    "CanaryReport",
    "Findings",
    "WithLoader",
    "RolePolicies",
]
__all__ = [*_FUNCTIONS, *_TYPES]


def __getattr__(name: str) -> object:
    """Load the API on first use, so that a boot never does."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(".publishing.api", __name__), name)
