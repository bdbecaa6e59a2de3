"""How long `clone --from-episodes` takes on about 1,000 steps, and on ten times as many.

    python benchmarks/learning/scaling.py [NAME...]

NAME is `helpdesk` or `library`. Two thirds of the episodes are learnt from, so half as many again are recorded.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import learn

_EPISODES = 155


def seconds_for(name: str, episodes: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        recording = [sys.executable, Path(__file__).with_name("traffic.py"), name, folder, "--train", str(episodes)]
        subprocess.run(recording, check=True, stdout=subprocess.PIPE)
        lines = (folder / f"{name}.train.jsonl").read_text().splitlines()
        steps = [len(json.loads(line)["steps"]) for line in lines]
        seconds = learn(folder, name, folder, records=True)[1]
    print(f"{name}: {sum(steps[: episodes * 2 // 3]):,} steps learnt from, of {sum(steps):,}, in {seconds:.1f} s")
    return seconds


if __name__ == "__main__":
    for name in sys.argv[1:] or ("helpdesk", "library"):
        small, large = (seconds_for(name, episodes) for episodes in (_EPISODES, 10 * _EPISODES))
        print(f"{name}: ten times the steps took {large / small:.1f} times as long")
