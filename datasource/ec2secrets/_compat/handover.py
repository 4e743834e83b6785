import sys

from ec2secrets.node import handover

sys.modules[__name__] = handover
