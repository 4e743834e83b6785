"""ec2secrets finish: delete what the boot left in the store, and then forget if so set."""

from __future__ import annotations

from argparse import Namespace

from ..after import finish


def run(arguments: Namespace) -> int:
    deleted = finish.delete_chunks()
    plural = "" if deleted == 1 else "s"
    done = f"Deleted {deleted} chunk{plural}. " if deleted else ""
    print(f"{done}No chunk is left to delete.", flush=True)

    cloud_folder = finish.folder_to_forget()
    if not cloud_folder:
        return 0
    if reason := finish.reason_not_to_forget(cloud_folder, arguments.wait):
        print(f"The payload is not forgotten yet: {reason}.")
        return 0
    from . import forget  # here, so that other runs do not pay for it

    forget.forget_and_say(cloud_folder)
    return 0
