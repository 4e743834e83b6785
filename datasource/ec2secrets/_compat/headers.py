import sys

from ec2secrets.userdata import headers

sys.modules[__name__] = headers
