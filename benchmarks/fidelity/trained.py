"""Train a small world model on the corpus, and score it after each stage. See docs/guides/world-training.md.

    python benchmarks/fidelity/trained.py FOLDER [PART]...

FOLDER is what corpus.py made. A part is `untrained`, a stage, `large` (the untrained 1.7B) or `report`. With none, all
are run. What is done is never done again, so the same command resumes. With LARGE_URL set, the 1.7B is asked on that
server, such as a vLLM.
"""

import json
import os
import sys
from pathlib import Path

os.environ.update(LANGSMITH_TRACING="false", HF_HUB_DISABLE_TELEMETRY="1")  # before the libraries are imported

import anyio
from sample import Results, Sample, learnt_world, results_of

import aw_bridge
from aw_bridge.engine.results.comparing import Comparison
from aw_bridge.util.documents.text import write_text

BASE, LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "1.7B"))
RECIPE = {"batch_size": 4, "group_size": 4, "max_length": 4096, "sample": 40, "seed": 1}
STAGES = {
    "cpt": {"steps": 6, "batch_size": 1, "learning_rate": 5e-4},
    "sft": {"learning_rate": 5e-4},
    "rl": {"steps": 10, "learning_rate": 2e-5},
}
PARTS = ("untrained", *STAGES, "large")


async def main(folder: Path, parts: list[str]) -> None:
    if unknown := set(parts) - {*PARTS, "report"}:
        sys.exit(f"There is no part {min(unknown)}. Choose from: {', '.join(PARTS)}, report")
    world, output = await learnt_world(folder), folder / "trained"
    sample = Sample(folder, world)
    for part in parts or PARTS:
        if part == "report" or _file(folder, part).exists():
            continue
        if part in STAGES:
            how = RECIPE | STAGES[part] | {"stages": [part], "resume": (output / "training.json").exists()}
            await aw_bridge.train_world(
                base=BASE, output=output, world=world, store=folder / "train.db", on_progress=_say, **how
            )
        model = {"untrained": BASE, "large": LARGE}.get(part, output)
        url = os.environ.get("LARGE_URL") if part == "large" else None
        scored = await (
            sample.scored(LARGE, url, 32) if url else sample.scored(f"local:{model}", None, 8 if part == "large" else 1)
        )
        _keep(folder, "nearest", sample.nearest(scored))
        _keep(folder, part, results_of(scored))
    if not parts or "report" in parts:
        found = {part: _kept(folder, part) for part in (*PARTS, "nearest") if _file(folder, part).exists()}
        last = next((found[stage] for stage in reversed(STAGES) if stage in found), None)
        for part, results in found.items():
            sample.say(part, results, None if results is last else last)


def _say(news: object) -> None:
    print(
        news if isinstance(news, str) else news.model_dump_json(exclude_defaults=True, exclude={"episodes"}), flush=True
    )


def _file(folder: Path, part: str) -> Path:
    return folder / f"scored-{part}.json"


def _keep(folder: Path, part: str, results: Results) -> None:
    write_text(_file(folder, part), json.dumps([[*place, found.model_dump()] for place, found in results.items()]))


def _kept(folder: Path, part: str) -> Results:
    rows = json.loads(_file(folder, part).read_text())
    return {(episode, number): Comparison(**found) for episode, number, found in rows}


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]).absolute(), sys.argv[2:]) if sys.argv[1:] else sys.exit(__doc__)
