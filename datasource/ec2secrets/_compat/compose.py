import sys

from ec2secrets.userdata import compose

sys.modules[__name__] = compose
