"""Packing rows with a common prefix into one tree of tokens, so that the prefix is computed once.

The rollouts of a group share their prompt and its tool definitions, which is often most of each row.
"""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch

_MAX_ADDED_TOKENS = 640
"""How many tokens a batch may add to its first row. Attention costs time over the whole tree, even where masked."""


def can_pack(model: Any) -> bool:
    """Whether the model allows packing: position ids alone must place a token, and the mask alone limit its view."""
    config = model.config.get_text_config()
    kinds = getattr(config, "layer_types", None) or ["sliding" if getattr(config, "sliding_window", None) else "full"]
    is_plain = set(kinds) <= {"full", "full_attention"} and not getattr(model, "_is_stateful", False)
    has_positions = bool(getattr(config, "rope_parameters", None)) and not getattr(config, "alibi", False)
    return is_plain and has_positions and config._attn_implementation in ("sdpa", "eager")


def batches(rows: Sequence[list[int]], *, packed: bool) -> Iterator[list[int]]:
    """Yield batches of row indexes, keeping rows with a common prefix together."""
    batch: list[int] = []
    added = 0
    for index in sorted(range(len(rows)), key=rows.__getitem__):
        shared = len(os.path.commonprefix([rows[batch[-1]], rows[index]])) if packed and batch else 0  # noqa: RUF071
        added += len(rows[index]) - shared if batch else 0
        if added > _MAX_ADDED_TOKENS:
            yield batch
            batch, added = [], 0
        batch.append(index)
    if batch:
        yield batch


def logprobs_and_entropies(
    model: Any, ids: torch.Tensor, lengths: Sequence[int], wanted: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Compute the logprob and entropy of each `wanted` token after a row's first. The rows are padded on the right."""
    nodes: dict[tuple[int, int], int] = {}
    paths = []
    for row, length in zip(ids.tolist(), lengths, strict=True):
        path = [-1]
        for token in row[:length]:
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        paths.append(torch.tensor(path[1:]))
    sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    positions, node_at = torch.zeros(len(nodes), dtype=torch.long), torch.zeros(ids.shape, dtype=torch.long)
    for number, nodes_of_row in enumerate(paths):
        sees[nodes_of_row[:, None], nodes_of_row] = True
        positions[nodes_of_row] = torch.arange(len(nodes_of_row))
        node_at[number, : len(nodes_of_row)] = nodes_of_row
    # A node has a higher number than its ancestors, so the lower triangle holds the tokens that came before it.
    mask = torch.zeros(sees.shape, dtype=model.dtype).masked_fill(~sees.tril(), torch.finfo(model.dtype).min)
    predicting, which = torch.unique(node_at.to(ids.device)[:, :-1][wanted], return_inverse=True)
    logits = model(
        input_ids=ids.new_tensor([[token for _, token in nodes]]),
        position_ids=positions[None].to(ids.device),
        attention_mask=mask[None, None].to(ids.device),
        logits_to_keep=predicting,
        use_cache=False,
    ).logits[0]
    all_logprobs = logits.float().log_softmax(-1)
    with torch.no_grad():
        entropies = -(all_logprobs.exp() * all_logprobs).sum(-1)
    zeros = all_logprobs.new_zeros(wanted.shape)
    logprobs = zeros.masked_scatter(wanted, all_logprobs[which, ids[:, 1:][wanted]])
    return logprobs, zeros.masked_scatter(wanted, entropies[which])
