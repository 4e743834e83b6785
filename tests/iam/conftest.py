"""Like the integration tests, these run on loopback and need no root."""

from tests.integration.conftest import aws, node
from tests.unit.conftest import cli, loopback_only

__all__ = ["aws", "cli", "loopback_only", "node"]
