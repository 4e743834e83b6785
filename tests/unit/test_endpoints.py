"""The node's table of host names. tests/boot compares the plain ones on each release."""

import botocore.config
import botocore.session
import pytest

from ec2secrets.aws import endpoints
from ec2secrets.aws.stores import STORES
from ec2secrets.settings import Settings

REGIONS = ["eu-west-1", "cn-north-1", "us-gov-west-1", "us-iso-east-1", "eusc-de-east-1"]


@pytest.fixture(scope="module")
def session():
    return botocore.session.Session()


@pytest.mark.parametrize("region", REGIONS)
@pytest.mark.parametrize(
    ("store", "variants"),
    [
        ("secretsmanager", ["use_fips_endpoint"]),
        ("ssm", ["use_fips_endpoint"]),
        ("ssm", ["use_dualstack_endpoint"]),
        ("ssm", ["use_fips_endpoint", "use_dualstack_endpoint"]),
    ],
)
def test_fips_and_dual_stack_names_are_botocores(session, monkeypatch, store, variants, region):
    """No call is made: a presigned URL shows the client's host."""
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    chosen = dict.fromkeys(variants, True)
    config = botocore.config.Config(parameter_validation=False, **chosen)
    client = session.create_client(store, region, config=config)
    theirs = client.generate_presigned_url(botocore.xform_name(STORES[store].get_action))
    assert endpoints.endpoint(STORES[store], region, Settings(**chosen)) == theirs.split("/?")[0]


@pytest.mark.parametrize(
    ("region", "host"),
    [
        ("eusc-de-east-1", "ssm.eusc-de-east-1.amazonaws.eu"),
        ("cn-north-1", "ssm.cn-north-1.amazonaws.com.cn"),
        ("us-isob-east-1", "ssm.us-isob-east-1.sc2s.sgov.gov"),
        ("xx-future-1", "ssm.xx-future-1.amazonaws.com"),
    ],
)
def test_each_partitions_suffix(region, host):
    assert endpoints.endpoint(STORES["ssm"], region, Settings()) == f"https://{host}"
