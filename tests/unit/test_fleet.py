import pytest

from tests.soak import fleet


@pytest.mark.parametrize("store", fleet.QUOTAS)
def test_500_nodes_get_their_payloads_and_use_the_delete_quota(store):
    outcome = fleet.simulate(store)
    assert (outcome.delivered, outcome.slowest < 150) == (500, True)
    assert outcome.undeleted - outcome.unavoidable < 0.03 * outcome.chunks
