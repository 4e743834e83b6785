import sys

from ec2secrets.node import nodeadm

sys.modules[__name__] = nodeadm
