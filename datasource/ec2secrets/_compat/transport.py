import sys

from ec2secrets.aws import transport

sys.modules[__name__] = transport
