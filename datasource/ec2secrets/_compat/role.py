from ec2secrets.aws.metadata import Keys as Keys
from ec2secrets.aws.metadata import Metadata

from .transport import Transport


class Role(Metadata):
    def __init__(self, metadata_address: str) -> None:
        super().__init__(metadata_address)
        self.transport = Transport(metadata_address, "Check the instance's metadata options")

    def get(self) -> Keys:
        return self.role_keys()
