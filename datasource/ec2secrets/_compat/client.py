from ec2secrets.aws.client import Session
from ec2secrets.aws.stores import STORES
from ec2secrets.errors import Failure
from ec2secrets.settings import Settings
from ec2secrets.stubs.pointer import Pointer


class Client:
    def __init__(self, pointer: Pointer, settings: Settings, metadata_address: str) -> None:
        self._pointer = pointer
        self._session = Session(lambda: settings, metadata_address)
        self._client = self._session.client(STORES[pointer.store], pointer.region, pointer.endpoint)

    def get(self, number: int) -> bytes:
        return self._client.get_chunk(self._pointer.chunk_name(number)).content

    def delete(self, number: int) -> None:
        self._client.delete_chunk(self._pointer.chunk_name(number))

    def silence(self) -> Failure:
        return self._client.no_answer_error()

    def close(self) -> None:
        self._session.close()
