from ec2secrets.aws.client import Session
from ec2secrets.errors import Failure
from ec2secrets.node import delivery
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
    return failure.with_cause(f"{failure.cause} ({pointer.store} {pointer.prefix})")


class Delivery:
    def __init__(
        self,
        pointer: Pointer,
        state: State,
        settings: Settings,
        metadata_address: str,
        report: Report,
    ) -> None:
        self._session = Session(lambda: settings, metadata_address)
        self._report = report
        self._delivery = delivery.Delivery(pointer, state, self._session, report)

    def payload(self) -> list[parts.Part]:
        try:
            return _parts_of(self._delivery.payload().source)
        finally:
            self._report.retries = self._session.retries

    def delete(self) -> None:
        self._delivery.delete()
        self._report.retries = self._session.retries

    def close(self) -> None:
        self._session.close()


def _parts_of(payload: bytes) -> list[parts.Part]:
    return parts.runnable(mime.read(stub.decoded(payload), "the payload", gzip_layers=1))
