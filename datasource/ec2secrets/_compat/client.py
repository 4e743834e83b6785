import sys

from ec2secrets.aws import client

sys.modules[__name__] = client
