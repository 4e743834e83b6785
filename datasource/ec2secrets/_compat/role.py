import sys

from ec2secrets.aws import role

sys.modules[__name__] = role
