"""The tokens of a conversation, with real weights as the agent's model."""

import pytest
from transformers import AutoTokenizer

import aw_bridge
from aw_bridge.testing import ScriptedModel
from tests.support import policy

pytestmark = pytest.mark.anyio


async def test_the_users_turns_carry_no_loss(tiny_policy, tiny_server):
    world = policy.world()
    world["tasks"][0]["user"] = {"turns": ["Zyzzyva!"]}
    how = {"model": ScriptedModel(lambda request: policy.RESULT), "group_size": 2, "max_tokens": 40, "seed": 1}
    decode = AutoTokenizer.from_pretrained(tiny_policy).decode
    for rollout in await aw_bridge.rollout(world, policy.agent, **how | tiny_server):
        tokens = [pair for row in rollout.rows for pair in zip(row.input_ids, row.loss_mask, strict=True)]
        given, sampled = (decode([token for token, mask in tokens if mask == wanted]) for wanted in (0, 1))
        assert ("Zyzzyva!" in given, "Zyzzyva" in sampled, "B7" in sampled) == (True, False, True)
