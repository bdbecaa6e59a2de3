"""One pass through a model, for the next tokens of one sequence or of several."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
import transformers
from transformers.integrations.sdpa_attention import sdpa_attention_forward

_IMPLEMENTATION = "aw_bridge_side_by_side"
_SPARE_TOKENS = 128
_MAX_FOLDED = 32
_Buffers: TypeAlias = dict[int, torch.Tensor]
"""A sequence's keys and values by layer, with room for more tokens."""


class Part(NamedTuple):
    """The tokens of one sequence that go into a forward pass."""

    memory: Any
    """The keys and values of the tokens before `start`, as `ForwardPass.memory` made them."""
    start: int
    tokens: list[int]
    wanted: int
    """How many of the last tokens need logits."""


class ForwardPass(ABC):
    """Runs tokens through a model, reusing the keys and values of the tokens before them."""

    is_flexible: bool
    """Whether a pass can take several parts, and whether a part may start before the end of its memory."""

    def __init__(self, model: Any) -> None:
        self._model = model

    @staticmethod
    def of(model: Any) -> "ForwardPass":
        """Return the fastest kind of pass that the model supports."""
        cache = transformers.DynamicCache(config=model.config)
        is_plain = model.is_backend_compatible() and model.config._attn_implementation == "sdpa"
        return _PackedPass(model) if is_plain and not any([*cache.is_sliding, *cache.is_linear]) else _SinglePass(model)

    @abstractmethod
    def memory(self, like: Any = None, length: int = 0) -> Any:
        """Return an empty memory for keys and values, or a copy of the first `length` tokens of `like`."""

    @abstractmethod
    def logits(self, parts: Sequence[Part]) -> torch.Tensor:
        """Run the pass, and return the wanted rows of logits of each part, one after another."""

    def _tensor(self, numbers: list[int]) -> torch.Tensor:
        return torch.tensor([numbers], device=self._model.device)


class _SinglePass(ForwardPass):
    """Runs one sequence at a time, for sliding-window and recurrent layers, whose cache can't be rewound."""

    is_flexible = False

    def memory(self, like: Any = None, length: int = 0) -> Any:
        return transformers.DynamicCache(config=self._model.config) if like is None else copy.deepcopy(like)

    def logits(self, parts: Sequence[Part]) -> torch.Tensor:
        [part] = parts
        given = {"input_ids": self._tensor(part.tokens), "cache": part.memory, "logits_to_keep": part.wanted}
        rows: torch.Tensor = self._model(**given, use_cache=True).logits[0]
        return rows


class _PackedPass(ForwardPass):
    """Packs all parts into one row, so the weights are read once and nothing is padded. Attention keeps them apart."""

    is_flexible = True

    def memory(self, like: _Buffers | None = None, length: int = 0) -> _Buffers:
        return {layer: _grown(buffer, length, length) for layer, buffer in (like or {}).items()}

    def logits(self, parts: Sequence[Part]) -> torch.Tensor:
        tokens, positions, wanted = list[int](), list[int](), list[int]()
        for part in parts:
            tokens += part.tokens
            positions += range(part.start, part.start + len(part.tokens))
            wanted += range(len(tokens) - part.wanted, len(tokens))
        config = self._model.config
        config._attn_implementation = _IMPLEMENTATION  # for this pass alone, since a trainer may hold the same model
        try:
            rows: torch.Tensor = self._model(
                input_ids=self._tensor(tokens),
                position_ids=self._tensor(positions),
                logits_to_keep=self._tensor(wanted)[0],
                use_cache=False,
                parts=[(part, self._mask(part)) for part in parts],
            ).logits[0]
        finally:
            config._attn_implementation = "sdpa"
        return rows

    def _mask(self, part: Part) -> torch.Tensor | None:
        if (size := len(part.tokens)) == 1 or not part.start:
            return None
        return torch.ones(1, 1, size, part.start + size, dtype=torch.bool, device=self._model.device).tril(part.start)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: None,
    *,
    parts: Sequence[tuple[Part, torch.Tensor | None]],
    **kwargs: Any,
) -> tuple[torch.Tensor, None]:
    """Compute attention for each part of a packed row separately, and add its keys and values to its memory."""
    outputs, offset, width = [], 0, key.shape[-1]
    new = torch.cat([key, value], -1)
    for part, own_mask in parts:
        size = len(part.tokens)
        end, buffer = part.start + size, part.memory.get(module.layer_idx, new[:, :, :0])
        if buffer.shape[2] < end:
            buffer = part.memory[module.layer_idx] = _grown(buffer, part.start, end)
        buffer[:, :, part.start : end] = new[:, :, offset : offset + size]
        keys, values = buffer[:, :, :end, :width], buffer[:, :, :end, width:]
        own = query[:, :, offset : offset + size], keys, values, own_mask
        is_short = part.start and size <= _MAX_FOLDED and kwargs.get("position_bias") is None
        outputs.append(
            _folded_attention(*own, kwargs.get("scaling"))
            if is_short
            else sdpa_attention_forward(module, *own, **kwargs)[0]
        )
        offset += size
    return torch.cat(outputs, 1), None


def _folded_attention(
    query: torch.Tensor, keys: torch.Tensor, values: torch.Tensor, mask: torch.Tensor | None, scale: float | None
) -> torch.Tensor:
    """Compute attention with the heads that share keys folded into one.

    On a CPU in bfloat16 that is 3 times as fast.
    """
    _, heads, size, width = query.shape
    mask = None if mask is None else mask.repeat(1, 1, heads // keys.shape[1], 1)
    rows = query.reshape(1, keys.shape[1], -1, width)
    output = torch.nn.functional.scaled_dot_product_attention(rows, keys, values, mask, scale=scale)
    return output.reshape(1, heads, size, -1).transpose(1, 2)


def _grown(buffer: torch.Tensor, kept: int, needed: int) -> torch.Tensor:
    """Return a larger buffer that starts with the first `kept` tokens of this one."""
    grown = buffer.new_empty(*buffer.shape[:2], needed + _SPARE_TOKENS, buffer.shape[3])
    grown[:, :, :kept] = buffer[:, :, :kept]
    return grown


transformers.AttentionInterface.register(_IMPLEMENTATION, _attend)
