from typing import Any

from ec2secrets.stubs import capa
from ec2secrets.stubs.capa import is_script as is_script
from ec2secrets.stubs.capa import read as read


def is_include(part: Any) -> bool:
    return capa.is_include(part)  # the released Part has the fields that this reads
