import sys

from ec2secrets.userdata import mime

sys.modules[__name__] = mime
