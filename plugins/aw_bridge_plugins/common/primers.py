"""What a small model is shown for a shell command, and for reading a file that is no longer known."""

import json
import posixpath
from collections.abc import Sequence
from itertools import takewhile

from aw_bridge.plugin import File, Files, Known, Primer
from aw_bridge_plugins.common.shell.script import Run

_MOST_CHARS = 2400
_TERMINAL = "You are a Linux terminal. Reply with only what the command prints."
_FRUIT = "File fruit.txt:\nfig=3\nplum=12\npear=7\n"
_CODE = "import os\n\nMAX_SIZE = 40\n\n\ndef fits(n):\n    return n < MAX_SIZE"
_TEST = "File test_calc.py:\nfrom calc import double\ndef test_two():\n    assert double(2) == 4\n"
# Each example is what the model is told, the command, its output and its exit code.
_READING = [
    ("Folder .:\nfruit.txt\nold/\n", "ls", "fruit.txt  old", 0),
    (_FRUIT, "grep plum fruit.txt", "plum=12", 0),
    (_FRUIT, "wc -l fruit.txt", "3 fruit.txt", 0),
    (_FRUIT, "tail -n 1 fruit.txt", "pear=7", 0),
    (_FRUIT, "cat fruit.txt", "fig=3\nplum=12\npear=7", 0),
]
_WRITING = [
    ("", "mkdir old", "(no output)", 0),
    ("", "echo kiwi >> fruit.txt", "(no output)", 0),
    ("", "sed -i s/fig/lime/ fruit.txt", "(no output)", 0),
]
_RUNNING = [
    (
        f"{_TEST}File calc.py:\ndef double(n):\n    return n * 3\n",
        "pytest -q",
        "F\nassert 6 == 4\n1 failed in 0.02s",
        1,
    ),
    (f"{_TEST}File calc.py:\ndef double(n):\n    return n * 2\n", "pytest -q", ".\n1 passed in 0.01s", 0),
    ('File go.sh:\nDIR=/tmp\ncp a.txt "$DIR"\necho "copied to $DIR"\n', "bash go.sh", "copied to /tmp", 0),
    ("File sum.py:\nn = 2 + 3\nprint('sum is', n)\n", "python3 sum.py", "sum is 5", 0),
]


def for_command(
    command: str, runs: Sequence[Run], needed: Sequence[str], known: Known, exit_codes: bool
) -> Primer | None:
    """None for a command whose output may depend on earlier ones in some other way than through files."""
    found = [file for path in needed if (file := known.files.last_known(path))]
    if any(run.is_unclear for run in runs):
        examples, found = _RUNNING, [file for file in takewhile(lambda file: not file.is_folder, found) if file.text]
    else:
        examples, found = (_WRITING, []) if known.files.changes else (_READING, found)
    if not found and examples is not _WRITING and not exit_codes:
        return None
    told = "".join(_told(file, known) for file in found)[:_MOST_CHARS]
    turns = [
        (f"{state}$ {typed}", output + f"\nExit Code: {code}" * exit_codes) for state, typed, output, code in examples
    ]
    return Primer(_TERMINAL, turns, f"{told}$ {command.rstrip()}", max_tokens=512)


def for_read(path: str, known: Known) -> Primer | None:
    """None for a file that nobody has seen."""
    if (file := known.files.last_known(path)) is None or file.text is None or len(file.text) > _MOST_CHARS:
        return None
    if not (changes := _changes(file, known)):
        return copying(file.text.rstrip("\n"))
    turns = [
        ("Text:\nred\ngreen\nChange: echo blue >> a.txt", "red\ngreen\nblue"),
        (f"Text:\n{_CODE}\nChange: sed -i s/40/55/ size.py", _CODE.replace("40", "55")),
    ]
    return Primer(
        "Reply with only the whole text, after the change.", turns, f"Text:\n{file.text.rstrip()}\n{changes}".rstrip()
    )


def copying(text: str) -> Primer:
    turns = [(f"Copy:\n{example}", example) for example in ("red\ngreen", _CODE)]
    return Primer("Reply with an exact copy of the text.", turns, f"Copy:\n{text}")


def _told(file: File, known: Known) -> str:
    name = posixpath.relpath(file.path, known.files.cwd) if file.path.startswith(known.files.cwd) else file.path
    if file.is_folder:
        return f"Folder {name}:\n" + "".join(
            f"{child.name}{'/' * child.is_folder}\n" for child in _inside(file, known.files)
        )
    return f"File {name}:\n{(file.text or '').rstrip()}\n{_changes(file, known)}"


def _inside(folder: File, files: Files) -> Sequence[File]:
    return list(
        takewhile(lambda file: posixpath.dirname(file.path) == folder.path, files.last_known_below(folder.path))
    )


def _changes(file: File, known: Known) -> str:
    """The calls that named the file since it was last known. A small model can't work out what others did to it."""
    calls = [step.arguments.get("command") or json.dumps(step.arguments) for step in known.since(file)]
    return "".join([f"Change: {str(call)[:600]}\n" for call in calls if file.name in str(call)][-3:])
