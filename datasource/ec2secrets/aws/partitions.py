"""AWS's partitions. An image's botocore may be older than the region that it boots in."""

from __future__ import annotations

from typing import NamedTuple

REGION = r"[a-z]{2,8}(?:-[a-z]{1,16}){1,3}-\d{1,2}"  # us-east-1, us-gov-west-1 or eusc-de-east-1


class Partition(NamedTuple):
    name: str  # in ARNs
    suffix: str  # of host names
    dual_stack_suffix: str


COMMERCIAL = Partition("aws", "amazonaws.com", "api.aws")
_BY_REGION = {
    "cn-": Partition("aws-cn", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    "us-gov-": Partition("aws-us-gov", "amazonaws.com", "api.aws"),
    "us-iso-": Partition("aws-iso", "c2s.ic.gov", "api.aws.ic.gov"),
    "us-isob-": Partition("aws-iso-b", "sc2s.sgov.gov", "api.aws.scloud"),
    "eu-isoe-": Partition("aws-iso-e", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    "us-isof-": Partition("aws-iso-f", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
    "eusc-": Partition("aws-eusc", "amazonaws.eu", "api.amazonwebservices.eu"),
}


def of_region(region: str) -> Partition:
    for start, partition in _BY_REGION.items():
        if region.startswith(start):
            return partition
    return COMMERCIAL
