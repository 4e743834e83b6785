import sys

from ec2secrets.stubs import capa

sys.modules[__name__] = capa
