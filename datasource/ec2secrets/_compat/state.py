import sys

from ec2secrets.node import state

sys.modules[__name__] = state
