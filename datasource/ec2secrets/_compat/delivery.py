from ec2secrets.errors import Failure
from ec2secrets.node import delivery
from ec2secrets.node.calls import Calls
from ec2secrets.node.delivery import DELETE_SECONDS as DELETE_SECONDS
from ec2secrets.node.state import State
from ec2secrets.report import Report
from ec2secrets.settings import Settings
from ec2secrets.stubs.pointer import Pointer

from . import mime, packing, parts, stub


def verified(stream: bytes, pointer: Pointer) -> list[parts.Part]:
    """The payload's parts, if it is intact and all of them can run."""
    try:
        found = _parts_of(packing.unpack(stream, pointer.sha256))
        if not found:
            raise packing.corrupt("is empty")
        if stub.stubs_among(found):
            raise packing.corrupt("is itself a stub")
        return found
    except Failure as failure:
        raise located(failure, pointer) from None


def located(failure: Failure, pointer: Pointer) -> Failure:
    return Failure(f"{failure.cause} ({pointer.store} {pointer.prefix})", failure.remedy)


class Delivery:
    def __init__(
        self,
        pointer: Pointer,
        state: State,
        settings: Settings,
        metadata_address: str,
        report: Report,
    ) -> None:
        self._calls = Calls(lambda: settings, metadata_address, report)
        self._delivery = delivery.Delivery(pointer, state, self._calls, report)

    def payload(self) -> list[parts.Part]:
        return _parts_of(self._delivery.payload().source)

    def delete(self) -> None:
        self._delivery.delete()

    def close(self) -> None:
        self._calls.close()


def _parts_of(payload: bytes) -> list[parts.Part]:
    return parts.runnable(mime.read(stub.decoded(payload), "the payload", gzip_layers=1))
