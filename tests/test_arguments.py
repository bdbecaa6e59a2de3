"""Arguments that are unusual or have no place are taken or refused in words, and crash nothing."""

import pytest

import aw_bridge
from aw_bridge.plugin import InputError
from aw_bridge_plugins.checks.answer import Answer
from tests.support.worlds import shop


async def agent(assignment):
    raise AssertionError("it is never started")


@pytest.mark.anyio
@pytest.mark.parametrize("name", ["resume", "repeats"])
async def test_stress_refuses_what_it_sets_by_itself(name):
    with pytest.raises(InputError, match=f"no argument '{name}' here"):
        await aw_bridge.stress(shop(), agent, **{name: 1})


@pytest.mark.anyio
async def test_a_replay_takes_no_store():
    with pytest.raises(InputError, match="no argument 'store' here"):
        await aw_bridge.replay("refund.replay.json", agent, live=True, store="episodes.db")


def test_a_regex_of_null_is_no_condition():
    assert Answer(contains="99", regex=None).mismatch("the answer", "99 euros") is None


def test_a_path_that_starts_with_the_tilde_of_no_user_is_a_plain_path(cli, world_file):
    assert "~nobody-here/key" in cli.error(
        "model", "check", "--base-url", "http://127.0.0.1:9", "--api-key-file", "~nobody-here/key"
    )
    assert "No episodes" in cli("episodes", "list", "--store", "~nobody-here/e.db").err
