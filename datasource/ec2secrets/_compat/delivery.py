import sys

from ec2secrets.node import delivery

sys.modules[__name__] = delivery
