import sys

from ec2secrets.userdata import framing

sys.modules[__name__] = framing
