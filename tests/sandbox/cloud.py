"""All that is outside a machine: the metadata service, and the stores over TLS."""

from __future__ import annotations

from . import network, tls
from .aws import Aws
from .imds import Imds


class Cloud:
    def __init__(self, backend=None, imds_host="127.0.0.1"):
        network.require_sealed()
        self.imds = Imds(imds_host, network.MAC)
        self.aws = Aws(backend)
        self.aws.listen(port=443, tls=tls.authority().server)

    def close(self):
        self.imds.close()
        self.aws.close()
