from typing import Any

from ec2secrets.stubs import finding, pointer

is_script = pointer.is_capa_script


def read(script: bytes) -> pointer.Pointer:
    return pointer.from_capa_script(script)


def is_include(part: Any) -> bool:
    return finding.is_capa_include(part)  # the released Part has the fields that this reads
