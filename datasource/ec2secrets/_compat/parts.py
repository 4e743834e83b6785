import sys

from ec2secrets.userdata import parts

sys.modules[__name__] = parts
