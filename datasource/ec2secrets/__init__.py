"""Deliver an EC2 instance's user-data from AWS Secrets Manager or SSM, in one boot.

Start reading at DataSourceEc2Secrets.py.
"""

import os

__version__ = "0.1.0"

# Released import paths, such as ec2secrets.stub, load from there when a program asks for them.
__path__.append(os.path.join(__path__[0], "_compat"))
