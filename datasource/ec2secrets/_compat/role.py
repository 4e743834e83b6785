from ec2secrets.aws.credentials import Credentials
from ec2secrets.aws.credentials import Keys as Keys

from .transport import Transport


class Role(Credentials):
    def __init__(self, metadata_address: str) -> None:
        super().__init__(metadata_address)
        self.transport = Transport(metadata_address, "Check the instance's metadata options")
        self._metadata.transport = self.transport
