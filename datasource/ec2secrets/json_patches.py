"""Keep secrets out of cloud-init's log when a #cloud-config-jsonp part fails.

cloud-init logs the error of the jsonpatch library, which quotes the merged cloud-config of all the
parts above the patch. An #include can bring a patch on any boot, so no check could prevent that.
"""

from __future__ import annotations

from typing import Any

import jsonpatch

_HIDDEN = "the patch does not apply. ec2secrets hides the reason, because it can quote secrets"
_patch_class: Any = jsonpatch.JsonPatch
_apply = _patch_class.apply


def hide_errors() -> None:
    """From now on, a patch that fails in this process does not say why."""
    _patch_class.apply = _apply_without_quoting


def _apply_without_quoting(*arguments: Any, **options: Any) -> Any:
    try:
        return _apply(*arguments, **options)
    except Exception:
        raise jsonpatch.JsonPatchException(_HIDDEN) from None
