"""The exact tokens that the agent's model read and sampled, for RL."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from aw_bridge.plugin import JSON, Exported, Exporter, ExportNotes, Splits, token_rows, why_no_tokens
from aw_bridge_plugins.trace_formats.tables import ABOUT, about, write_rows

_NO_LOSS = -100
_COLUMNS = {"input_ids": "ints", "loss_mask": "ints", "labels": "ints", "logprobs": "floats", "row": "int"}
_REMEDY = "Ids come from an agent that is run with --policy-url on vLLM or `aw-bridge model serve`"


class Tokens(Exporter):
    """Exports rows of token ids, with their loss masks and logprobs."""

    name = "tokens"

    def refuses(self, episode: Exported) -> str | None:
        reason = why_no_tokens(exchange.call for exchange in episode.exchanges())
        return reason and f"{reason}. {_REMEDY}"

    def length(self, episode: Exported) -> int:
        return max(len(t.prompt) + len(t.sampled) for exchange in episode.exchanges() if (t := exchange.call.tokens))

    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes:
        splits = Splits()
        rewards: dict[str, set[float | None]] = defaultdict(set)

        def rows() -> Iterator[JSON]:
            nonlocal splits
            for episode in episodes:
                found = token_rows(exchange.call for exchange in episode.exchanges())
                splits = splits.plus(found)
                rewards[episode.group].add(episode.summary.reward)
                for number, row in enumerate(found):
                    pairs = zip(row.input_ids, row.loss_mask, strict=True)
                    labels = [token if mask else _NO_LOSS for token, mask in pairs]
                    yield row.model_dump(exclude={"turns"}) | {"labels": labels, "row": number} | about(episode)

        count = write_rows(rows(), path, _COLUMNS | ABOUT)
        equal = sum(len(group - {None}) < 2 for group in rewards.values())
        remarks = [f"Turns that began a new row: {splits.split} of {splits.later_turns} ({splits.rate:.0%})."]
        if equal == len(rewards):
            remarks.append("Every group has equal rewards, so GRPO would learn nothing from these rows.")
        figures = splits._asdict() | {"split_rate": splits.rate, "groups": len(rewards), "equal_groups": equal}
        return ExportNotes(count, figures, remarks)
