import random

import pytest

from aw_bridge.evaluation.stress.statistics import ContingencyTable
from tests.support.searching import searched, with_verdict

pytestmark = pytest.mark.anyio


def test_the_statistics_match_published_values():
    # Newcombe (1998), table II, method 10; and Fisher's lady tasting tea.
    assert ContingencyTable(10, 3, 9).interval == pytest.approx((0.1705, 0.8090), abs=1e-4)
    assert ContingencyTable(10, 0, 10).interval == pytest.approx((0.6075, 1), abs=1e-4)
    assert [ContingencyTable(4, 0, 4).p_value, ContingencyTable(4, 1, 3).p_value] == pytest.approx([1 / 70, 17 / 70])
    assert ContingencyTable(3, 3, 0).p_value == ContingencyTable(3, 0, 0).p_value == 1


async def test_the_budget_goes_where_failures_show():
    search = await searched(lambda faults: (4, 0) not in faults)
    assert with_verdict(search) == [[4]]
    assert [len(suspect.pairs) for suspect in search.suspects] == [3] * 4 + [7] + [3] * 18


async def test_a_failure_at_a_later_call_is_found_with_a_low_n():
    assert with_verdict(await searched(lambda faults: (4, 2) not in faults, calls=3, least=1)) == [[4]]


async def test_a_flaw_at_one_call_of_many_does_not_drown():
    search = await searched(lambda faults: (1, 11) not in faults, faults=2, calls=30)
    assert with_verdict(search) == [[1]]


async def test_a_fault_that_fails_now_and_then_takes_no_bystanders_with_it():
    searches = [await searched(lambda faults: 0.5 if (0, 0) in faults else 1, seed=seed) for seed in range(60)]
    found = [with_verdict(search) for search in searches]
    assert (found.count([[0]]) >= 54, sum(blamed not in ([], [[0]]) for blamed in found) <= 1) == (True, True)


async def test_a_combination_is_shrunk_to_the_faults_that_matter():
    search = await searched(lambda faults: not {(1, 0), (5, 0)} <= faults, faults=9)
    assert with_verdict(search) == [[1, 5]]


async def test_an_agent_that_fails_anyway_gets_no_fault_blamed():
    searches = [await searched(lambda faults: 0.6, seed=seed) for seed in range(40)]
    assert sum(bool(with_verdict(search)) for search in searches) <= 1


async def test_a_real_flaw_is_told_from_the_noise():
    searches = [await searched(lambda faults: 0 if (4, 0) in faults else 0.85, seed=seed) for seed in range(20)]
    assert [with_verdict(search) for search in searches].count([[4]]) >= 19


@pytest.mark.parametrize("budget", [0, 1, 5, 30])
async def test_the_budget_is_kept(budget):
    for seed in range(10):
        assert (await searched(lambda faults: 0.7, budget=budget, seed=seed)).episodes <= 24 * 3 + budget


async def test_without_a_budget_a_failure_is_reported_and_not_blamed():
    search = await searched(lambda faults: (4, 0) not in faults, budget=0)
    assert (with_verdict(search), with_verdict(search, "unsure")) == ([], [[4]])


async def test_simulator_errors_are_made_up_for():
    chance = random.Random(1)
    search = await searched(lambda faults: None if faults and chance.random() < 0.1 else 1)
    assert {suspect.table for suspect in search.suspects} == {ContingencyTable(3, 3, 3)}
