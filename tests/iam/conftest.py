"""Like the unit tests, these run on loopback and need no root."""

from tests.unit.conftest import aws, cli, loopback_only, node

__all__ = ["aws", "cli", "loopback_only", "node"]
