"""The full prompt against the compact one, with one model on the same held-out steps.

    python benchmarks/fidelity/prompts.py FOLDER --model NAME --base-url URL [--episodes 5] [--steps 6]

FOLDER is what corpus.py made. It takes the first steps that need the model in the first held-out episodes. Such steps
share a prefix, so that a model on a CPU reads each episode's history only once.
"""

import argparse
import time
from pathlib import Path
from statistics import median

import anyio
from sample import Results, Sample, learnt_world, results_of

from aw_bridge.models.settings import ModelSettings


async def measure(given: argparse.Namespace) -> None:
    sample = Sample(given.folder, await learnt_world(given.folder))
    names = [episode.summary.id for episode in sample.episodes[: given.episodes]]
    places = [place for name in names for place in sorted(p for p in sample.asked if p[0] == name)[: given.steps]]
    first: Results | None = None
    for prompt in given.prompts:
        sample.world = sample.world.with_keys({"model": ModelSettings(prompt=prompt)})
        began = time.monotonic()
        scored = await sample.scored(given.model, given.base_url, given.episodes, places)
        sample.say(prompt, results := results_of(scored), first)
        first = first or results
        if usages := [step.usage for step in (each.pair.simulated for each in scored) if step.usage]:
            tokens = [median(getattr(usage, key) for usage in usages) for key in ("prompt_tokens", "completion_tokens")]
            print("    median tokens: {:g} in, {:g} out".format(*tokens), end=", ")
        print(f"{len(scored) - len(usages)} steps with no usable reply, {time.monotonic() - began:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--base-url", required=True)
    parser.add_argument("--episodes", type=int, default=5)
    parser.add_argument("--steps", type=int, default=6, help="Of each episode.")
    parser.add_argument("--prompts", nargs="+", choices=["compact", "full"], default=["compact", "full"])
    anyio.run(measure, parser.parse_args())


if __name__ == "__main__":
    main()
