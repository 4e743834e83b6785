"""Answer to the name Ec2 too: ds-identify drops names that it does not know from a longer list."""

from .DataSourceEc2Secrets import get_datasource_list

__all__ = ["get_datasource_list"]
