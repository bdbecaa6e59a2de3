"""Recordings for a world model to learn from, and a look at what it is given."""

from pathlib import Path

from aw_bridge.training.world_model.config import WorldTrainingConfig
from aw_bridge.training.world_model.sources import Source
from aw_bridge.wiring.opening import read_world
from aw_bridge.wiring.prompt_format import style_for
from tests.support.real import STORE, looked_up, recorded

DONE = "Refunded."
"""In words that the tiny model has learnt to say."""


def record_shop(episodes=6):
    for number in range(episodes):
        recorded(f"e{number}", looked_up(f"B{number}"), ("refund_order", {"id": f"B{number}"}, DONE))


def record_refunds(episodes=12):
    for number in range(episodes):
        recorded(f"e{number}", ("refund_order", {"id": f"B{number}"}, DONE))


def material(prompt="compact", world=None, data=None, *, simulated=False):
    """With the style that it is in."""
    source = Source(Path(STORE), world and read_world(world)[0], data, simulated)
    settings = source.settings(WorldTrainingConfig("base", prompt=prompt))
    return source.material(settings, None), style_for("base", settings)


def make_unsure(tiny_policy, folder):
    """A model that strings the tokens of DONE together at random, so that its predictions differ in worth."""
    import torch
    import transformers

    torch.manual_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny_policy)
    model = transformers.LlamaForCausalLM(transformers.AutoConfig.from_pretrained(tiny_policy))
    model.model.embed_tokens.weight.data += 0.1
    words = [*tokenizer.encode(DONE), tokenizer.eos_token_id]
    leanings = 0.3 * torch.randn(len(words), model.config.hidden_size)
    model.lm_head.weight.data[words] = 0.2 + leanings - leanings.mean(1, keepdim=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
