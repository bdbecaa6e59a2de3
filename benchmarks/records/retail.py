"""How true a program is to tau-bench's retail server, and how long a prompt for that world is.

    python benchmarks/records/retail.py FOLDER [train|test]

FOLDER has `retail.tools.json`, `retail.db.json.gz`, and recorded episodes in `retail.SPLIT.jsonl`. A line has
`steps`, each with `tool`, `arguments`, `text` and `is_error`.
"""

import gzip
import json
import statistics
import sys
import tempfile
from pathlib import Path

import anyio
from tokenizers import Tokenizer

import aw_bridge
from aw_bridge.testing import ScriptedModel

TOKENIZER = "HuggingFaceTB/SmolLM2-360M-Instruct"


def world(folder: Path, **server: str) -> dict:
    records = json.loads(gzip.decompress((folder / "retail.db.json.gz").read_bytes()))
    return {
        "servers": {"retail": {"tools": str(folder / "retail.tools.json"), **server}},
        "state": {"records": records},
    }


async def exact(folder: Path, episodes: list[dict], store: Path) -> None:
    """A step counts if no model had a part in it, and its text and its outcome are the recorded ones, to the byte."""
    program = str(Path(__file__).with_name("retail_program.py").absolute())
    counts = []
    async with aw_bridge.open_world(world(folder, program=program), model=ScriptedModel(), store=store) as simulator:
        for recorded in episodes:
            episode, wrong, handed_on = await simulator.start(), 0, 0
            for real in recorded["steps"]:
                step = await episode.call("retail", real["tool"], real["arguments"])
                if step.source not in ("program", "invalid"):
                    handed_on += 1
                else:
                    wrong += (step.text, step.is_error) != (real["text"], real["is_error"])
            counts.append((len(recorded["steps"]), wrong, handed_on))
    steps, wrong, handed_on = map(sum, zip(*counts, strict=True))
    whole = sum(not any(misses) for _, *misses in counts)
    print(f"Episodes that are exact from first step to last: {whole} of {len(counts)} ({whole / len(counts):.1%})")
    print(f"Of {steps} steps, {wrong} were wrong and {handed_on} were handed to the model")


async def prompts(folder: Path, episodes: list[dict], store: Path) -> None:
    """With no program, every call goes to the model. A script gives the recorded replies, so histories are true."""
    tokenizer, replies, first, sizes = Tokenizer.from_pretrained(TOKENIZER), [], [], []

    def reply(request: aw_bridge.Request) -> str:
        if request.messages[-1]["content"].endswith("failed or succeeded?"):
            return "failed" if replies[-1]["is_error"] else "succeeded"
        return f"<predicted_observation>\n{replies[-1]['text']}\n</predicted_observation>"

    model = ScriptedModel(reply)
    async with aw_bridge.open_world(world(folder) | {"model": {"prompt": "full"}}, model=model, store=store) as opened:
        for seed, recorded in enumerate(episodes):
            episode, start = await opened.start(seed=seed), len(sizes)
            for real in recorded["steps"]:
                replies.append(real)
                model.requests.clear()
                step = await episode.call("retail", real["tool"], real["arguments"])
                if step.source != "model":
                    sys.exit(f"The model did not answer {real['tool']}: {step.text}")
                sizes.append(len(tokenizer.encode("\n".join(m["content"] for m in model.requests[0].messages)).ids))
            first.append(sizes[start])
    print(f"Tokens of an episode's first prompt: median {statistics.median(first):,.0f}, most {max(first):,}")
    over = sum(size >= 10_000 for size in sizes)
    print(f"Of all {len(sizes)}: median {statistics.median(sizes):,.0f}, most {max(sizes):,}, {over} from 10,000 up")


def main(name: str, split: str = "test") -> None:
    folder = Path(name).absolute()
    episodes = [json.loads(line) for line in (folder / f"retail.{split}.jsonl").read_text().splitlines()]
    with tempfile.TemporaryDirectory() as scratch:
        anyio.run(exact, folder, episodes, Path(scratch, "exact.db"))
        anyio.run(prompts, folder, episodes, Path(scratch, "prompts.db"))


if __name__ == "__main__":
    main(*sys.argv[1:])
