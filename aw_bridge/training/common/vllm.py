"""The requirements on a vLLM server that samples for a trainer."""

import shlex

from aw_bridge.training.common.config import BUILT_IN_TEMPLATE, TrainingConfig
from aw_bridge.training.common.report import Update
from aw_bridge.util.errors import InputError
from aw_bridge_servers.embedded.template import WITH_TOOLS

_LARGEST_GAP = 0.25
"""Rounding in bfloat16 moves a logprob by a few hundredths. Other weights move it by far more."""
_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)


def how_to_start_vllm(config: TrainingConfig, *tool_flags: str) -> str:
    """Return advice with the command that starts a suitable vLLM."""
    template = str(WITH_TOOLS) if config.chat_template == BUILT_IN_TEMPLATE else config.chat_template
    rank = next((rank for rank in _RANKS if rank >= config.lora_rank), config.lora_rank)
    words = ["vllm", "serve", config.policy, "--enable-lora", "--max-lora-rank", str(rank), *tool_flags]
    words += ["--chat-template", template] if template else []
    parser = ", with your model's tool parser" if tool_flags else ""
    return (
        f"Start vLLM where it can read that folder{parser}: VLLM_ALLOW_RUNTIME_LORA_UPDATING=True {shlex.join(words)}"
    )


def check_gap(update: Update, config: TrainingConfig, advice: str) -> None:
    """Raise InputError if the sampler's logprobs are so far from the trainer's that it must have other weights."""
    if (update.logprob_gap or 0) > _LARGEST_GAP:
        raise InputError(
            f"The sampler's logprobs differ from the trainer's by {update.logprob_gap:.2f} a token, so it has "
            f"other weights than {config.policy}. {advice}".rstrip()
        )
