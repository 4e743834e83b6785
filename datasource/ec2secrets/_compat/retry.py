import sys

from ec2secrets.aws import retry

sys.modules[__name__] = retry
