"""The scratch folder that each episode starts from: a few git repositories, and a knowledge graph."""

import json
import os
import random
import shutil
import subprocess
from pathlib import Path

PROJECTS = ("billing", "garden", "mailer", "radar", "tickets")
WORDS = """
anchor basket beacon bridge cabin canal cargo cedar cellar comet copper cotton dial ember fabric falcon ferry field
flint forest gravel harbor hazel helmet island jacket kettle ladder lantern ledger lemon magnet maple marble meadow
mirror needle nickel orchard otter paddle pebble pepper pillow pocket quartz rabbit ribbon river rocket saddle salmon
shadow signal silver spruce summit tablet timber tunnel valley velvet wagon walnut willow window winter
""".split()
VERBS = ("add", "check", "clean", "document", "drop", "fix", "move", "rename", "review", "test", "update")
KINDS = ("service", "team", "database", "library", "host")
RELATIONS = ("depends_on", "owns", "calls", "runs_on", "replaces")
_PAST = "2026-01-{:02}T10:00:00+00:00"


def chore(dice: random.Random) -> str:
    return f"{dice.choice(VERBS)} the {dice.choice(WORDS)} {dice.choice(WORDS)}"


def fact(dice: random.Random) -> str:
    word, number = dice.choice(WORDS), dice.randint(2, 99)
    return dice.choice([f"has {number} {word} jobs", f"lives in zone {word}", f"uses port {8000 + number}"])


def name(dice: random.Random) -> str:
    return f"{dice.choice(WORDS).title()} {dice.choice(('API', 'Hub', 'Store', 'Crew', 'Node'))}"


def script(dice: random.Random) -> str:
    word, first, second = dice.choice(WORDS), dice.randint(2, 12), dice.randint(2, 9)
    return f'{word} = {first}\nprint("{word}:", {word} {dice.choice("+*-")} {second})\n'


def notes(dice: random.Random) -> str:
    return "".join(f"- {chore(dice)}\n" for _ in range(dice.randint(2, 4)))


def table(dice: random.Random) -> str:
    return "item,count\n" + "".join(f"{w},{dice.randint(1, 90)}\n" for w in dice.sample(WORDS, dice.randint(3, 5)))


def build(folder: Path, seed: int) -> None:
    dice = random.Random(seed)
    for project in PROJECTS:
        root = folder / "work" / project
        root.mkdir(parents=True)
        _git(root, "init", "--initial-branch=main")
        _git(root, "config", "user.name", "Corpus")
        _git(root, "config", "user.email", "corpus@example.com")
        settings = f"name={project}\nport={dice.randint(3000, 9000)}\ndebug=false\nregion={dice.choice(WORDS)}\n"
        commits = [
            {"README.md": f"# {project.title()}\n\nKeeps track of each {dice.choice(WORDS)}.\n", "app.ini": settings},
            {f"src/{dice.choice(WORDS)}.py": script(dice), "TODO.md": notes(dice)},
            {f"data/{dice.choice(WORDS)}.csv": table(dice)},
        ]
        for day, files in enumerate(commits, 1):
            for path, text in files.items():
                (root / path).parent.mkdir(exist_ok=True)
                (root / path).write_text(text)
            _git(root, "add", ".")
            _git(root, "commit", "-m", chore(dice).capitalize(), day=day)
        for word in dice.sample(WORDS, dice.randint(0, 2)):
            _git(root, "branch", word)
    names = list(dict.fromkeys(name(dice) for _ in range(5)))
    rows = [
        {"type": "entity", "name": n, "entityType": dice.choice(KINDS), "observations": [fact(dice)]} for n in names
    ]
    pairs = (dice.sample(names, 2) for _ in range(2))
    rows += [{"type": "relation", "from": a, "to": b, "relationType": dice.choice(RELATIONS)} for a, b in pairs]
    (folder / "memory.jsonl").write_text("\n".join(map(json.dumps, rows)))


def reset(original: Path, folder: Path) -> None:
    for project in PROJECTS:
        shutil.rmtree(folder / "work" / project, ignore_errors=True)
        shutil.copytree(original / "work" / project, folder / "work" / project)
    shutil.copy(original / "memory.jsonl", folder / "memory.jsonl")


def _git(root: Path, *words: str, day: int = 1) -> None:
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), _PAST.format(day))
    subprocess.run(["git", *words], cwd=root, env={"PATH": os.environ["PATH"]} | dates, check=True, capture_output=True)
