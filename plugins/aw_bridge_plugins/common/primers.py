"""What a small model is shown for a shell command, and for reading a file that is no longer known."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from aw_bridge.plugin import JSON, File, Files, Known, Needs, Primer, Step, is_within, result_text
from aw_bridge_plugins.common.learning import UNCHANGED, aimed_at
from aw_bridge_plugins.common.shell.script import Script
from aw_bridge_plugins.common.tools import as_code

_MOST_CHARS = 2400
_TERMINAL = "You are a Linux terminal. Reply with only what the command prints."
_FRUIT = "File fruit.txt:\nfig=3\nplum=12\npear=7\n"
_LOG = "File b.log:\n2025-01-01 job started\n2025-01-02 job failed: no space\n"
_TEST = "File test_calc.py:\nfrom calc import double\ndef test_two():\n    assert double(2) == 4\n"
# Each example is what the model is told, the command, its output and its exit code.
_LISTING = [
    ("Folder . holds: fruit.txt old\n", "ls", "fruit.txt\nold", 0),
    ("Folder /srv holds: www\n", "ls /srv", "www", 0),
    ("Folder lib holds: a.py b.py tests\n", "ls lib", "a.py\nb.py\ntests", 0),
]
_READING = [
    (_FRUIT, "cat fruit.txt", "fig=3\nplum=12\npear=7", 0),
    (_FRUIT, "wc -l fruit.txt", "3 fruit.txt", 0),
    (_LOG, "grep started b.log", "2025-01-01 job started", 0),
    (_LOG, "head -n 1 b.log", "2025-01-01 job started", 0),
    (_LOG, "tail -n 1 b.log", "2025-01-02 job failed: no space", 0),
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
_LATER = [
    ("echo hi > a.txt", "a.txt", "hi"),
    ("rm old.md", "old.md", "Error: File not found: old.md"),
    ("npm test", "index.js", UNCHANGED),
    ("python run.py", "util.py", UNCHANGED),
]
_CHANGES = [
    ("import os\nMAX = 40\nprint(MAX)", "sed -i s/40/55/ size.py", "import os\nMAX = 55\nprint(MAX)"),
    ("red\ngreen", "echo blue >> a.txt", "red\ngreen\nblue"),
    ("USER=kit\nDIR=/tmp/kit", "sed -i s/tmp/home/ app.ini", "USER=kit\nDIR=/home/kit"),
]


def for_command(command: str, script: Script, needed: Sequence[str], known: Known, exit_codes: bool) -> Primer | None:
    """None for a command whose output may depend on earlier ones in some other way than through files."""
    found = [file for path in needed if (file := known.files.last_known(path))]
    if any(run.is_unclear for run in script.runs):
        examples, found = _RUNNING, [file for file in takewhile(lambda file: not file.is_folder, found) if file.text]
    elif script.writes:
        examples, found = _WRITING, []
    else:
        examples = _LISTING if found and found[0].is_folder else _READING
    if not found and examples is not _WRITING and not exit_codes:
        return None
    program = command.split()[:1]
    if (
        program == ["cat"]
        and len(found) == 1
        and len(told := found[0].text or "") < _MOST_CHARS
        and not exit_codes
        and (changes := _changes(found[0], known))
    ):
        return _changing(told, changes)
    examples = sorted(examples, key=lambda example: example[1].split()[:1] == program)  # the last one counts most
    told = "".join(_told(file, known) for file in found)[:_MOST_CHARS]
    turns = [
        (f"{state}$ {typed}", output + f"\nExit Code: {code}" * exit_codes) for state, typed, output, code in examples
    ]
    return Primer(_TERMINAL, turns, f"{told}$ {command.rstrip()}", max_tokens=512)


def for_read(path: str, known: Known) -> Needs:
    path = known.files.resolve(path)
    after_git = any("git" in step.tool + _as_text(step) for step in known.since(path))
    return Needs([path], primer=_reading(path, known), originals=[path] * after_git)


def for_search(needs: Needs, folder: str, last: JSON | None, known: Known) -> Needs:
    """`needs` for a list or a search, with its result as last known."""
    if last is None:
        return needs
    text = result_text(last)
    told = f"With the files as last known, the result would be:\n{text[:8000]}" + "\n(and more)" * (len(text) > 8000)
    return replace(needs, screen=told, primer=_asking(folder, known))


def _reading(path: str, known: Known) -> Primer | None:
    """None for a file that nobody has seen."""
    if (file := known.files.last_known(path)) is None or file.text is None:
        return None
    if (changes := _changes(file, known)) and len(file.text) < _MOST_CHARS:
        return _changing(file.text, changes)
    return _asking(path, known)


def _asking(path: str, known: Known) -> Primer:
    """Such a model garbles a text that it copies, so it is only asked whether there is anything to tell."""
    later = "; ".join(_as_text(step)[:200] for step in known.since(path)[-3:])
    turns = [(f"After: {call}\nRead: {name}", reply) for call, name, reply in _LATER]
    if [kind for _, kind in aimed_at(path, known)][-1:] == ["forget"]:
        turns.sort(key=lambda turn: "not found" in turn[1])  # the last example counts most
    role = f"Reply {UNCHANGED} if the commands left the file alone. Otherwise reply with its new text."
    return Primer(role, turns, f"After: {later}\nRead: {posixpath.basename(path)}")


def _changing(text: str, changes: str) -> Primer:
    turns = [(f"Text:\n{before}\nChange: {change}", after) for before, change, after in _CHANGES]
    return Primer(
        "Reply with only the whole text, after the change.", turns, f"Text:\n{text.rstrip()}\n{changes}".rstrip()
    )


def _told(file: File, known: Known) -> str:
    name = posixpath.relpath(file.path, known.files.cwd) if is_within(file.path, known.files.cwd) else file.path
    if file.is_folder:
        return f"Folder {name} holds: {' '.join(child.name for child in _inside(file, known.files))}\n"
    return f"File {name}:\n{(file.text or '').rstrip()}\n" + _changes(file, known).replace("Change:", "Then:")


def _inside(folder: File, files: Files) -> Sequence[File]:
    return list(
        takewhile(lambda file: posixpath.dirname(file.path) == folder.path, files.last_known_below(folder.path))
    )


def _changes(file: File, known: Known) -> str:
    """The later calls that wrote to the file by name. A small model can't work out what others did to it."""
    calls = [_as_text(step) for step, kind in aimed_at(file.path, known) if kind == "forget_text"]
    return "".join(f"Change: {call[:600]}\n" for call in calls[-3:])


def _as_text(step: Step) -> str:
    is_shell = isinstance(step.arguments.get("command"), str) and "path" not in step.arguments
    return str(step.arguments["command"]) if is_shell else as_code(step.tool, step.arguments)
