"""Real episodes as AgentWorldBench rows: one for each step, with the true turns before it."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from aw_bridge.plugin import JSON, Conversation, Exported, Exporter, ExportNotes


class AgentWorldBench(Exporter):
    """Exports one file of rows for each domain, or a single file if the path ends in `.jsonl`."""

    name = "awb"
    only_real = True

    def write(self, episodes: Iterable[Exported], path: Path) -> ExportNotes:
        count = 0
        is_one_file = path.suffix.lower() == ".jsonl"
        for episode in episodes:
            for conversation in episode.conversations():
                file = path if is_one_file else path / f"{conversation.domain}_test.jsonl"
                file.parent.mkdir(exist_ok=True)
                with file.open("a", encoding="utf-8", newline="\n") as lines:
                    lines.writelines(json.dumps(row) + "\n" for row in _rows(episode.summary.id, conversation))
                count += len(conversation.turns)
        return ExportNotes(count)


def _rows(episode: str, conversation: Conversation) -> Iterator[JSON]:
    prompts, responses = map(list, zip(*conversation.turns, strict=True))
    for number, prompt in enumerate(prompts, 1):
        asked = prompt + conversation.reminder
        yield {
            "task": conversation.domain,
            "id": episode,
            "system_str": conversation.system,
            "prompt": [*prompts[: number - 1], asked],
            "response": responses[:number],
            "current_prompt": prompt,
            "turn_idx": number,
            "total_turns": len(prompts),
        }
