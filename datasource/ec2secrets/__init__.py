"""Deliver an EC2 instance's user-data from AWS Secrets Manager or SSM, in one boot.

Start reading at DataSourceEc2Secrets.py.
"""

__version__ = "0.1.0"
