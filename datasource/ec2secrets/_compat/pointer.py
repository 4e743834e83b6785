import sys

from ec2secrets.stubs import pointer

sys.modules[__name__] = pointer
