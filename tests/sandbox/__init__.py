"""A sealed place to boot the real cloud-init, shared by the tests, the demo and the benchmarks."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("EC2SECRETS_CACHE", "/var/cache/ec2secrets"))
