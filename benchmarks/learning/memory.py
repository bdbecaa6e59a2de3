"""Write the memory server's calls in the fidelity corpus as traffic for `measure.py`.

python benchmarks/fidelity/corpus.py CORPUS
python benchmarks/learning/memory.py CORPUS FOLDER
"""

import json
import sys
from contextlib import closing
from pathlib import Path

from aw_bridge.engine.store.store import Store
from aw_bridge.recording.real_episodes import real_episodes


def main(corpus: str, folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        with closing(Store(Path(corpus, f"{split}.db"))) as store:
            episodes, lines = real_episodes(store, None), []
        for episode in episodes:
            steps = [
                {"tool": step.tool, "arguments": step.arguments, "text": step.text, "is_error": step.is_error}
                for step in episode.steps
                if step.server == "memory"
            ]
            if steps:
                lines.append(json.dumps({"id": episode.summary.id, "steps": steps}) + "\n")
                tools = episode.world.listed_tools()["memory"]
        Path(folder, f"memory.{split}.jsonl").write_text("".join(lines))
    Path(folder, "memory.tools.json").write_text(json.dumps(tools))


if __name__ == "__main__":
    main(*sys.argv[1:])
