"""Primers for a small model that has to predict a shell command's output."""

import posixpath
from collections.abc import Sequence
from itertools import takewhile
from typing import TypeAlias

from aw_bridge.plugin import File, Known, Primer, is_within
from aw_bridge_plugins.domains.common.file_tools import exists_if_known, last_known_in
from aw_bridge_plugins.domains.common.shell.script import Script
from aw_bridge_plugins.domains.common.small_models import file_primers

_Example: TypeAlias = tuple[str, str, str, int]
"""The files that the model is shown, the command, its output and its exit code."""

_TERMINAL = "You are a Linux terminal. Reply with only what the command prints."
_FRUIT = "File fruit.txt:\nfig=3\nplum=12\npear=7\n"
_LOG = "File b.log:\n- job started\n- job failed: no space\n- disk cleared\n"
_TABLE = "File pets.csv:\npet,age\nrex,4\nbo,11\n"
_TEST = "File test_calc.py:\nfrom calc import double\ndef test_two():\n    assert double(2) == 4\n"
_LISTING = [
    ("Folder . holds:\nfruit.txt\nold\n", "ls", "fruit.txt\nold", 0),
    ("Folder /srv holds:\nwww\n", "ls /srv", "www", 0),
    ("Folder lib holds:\nNOTES.md\na.py\nb.py\ntests\n", "ls lib", "NOTES.md\na.py\nb.py\ntests", 0),
]
_READING = [
    (_TABLE, "cat pets.csv", "pet,age\nrex,4\nbo,11", 0),
    (_FRUIT, "cat fruit.txt", "fig=3\nplum=12\npear=7", 0),
    ("File a.md:\n- one\n- two\n", "wc -l a.md", "2 a.md", 0),
    (_FRUIT, "wc -l fruit.txt", "3 fruit.txt", 0),
    (_FRUIT, "grep plum fruit.txt", "plum=12", 0),
    (_LOG, "grep space b.log", "- job failed: no space", 0),
    (_FRUIT, "grep -n pear fruit.txt", "3:pear=7", 0),
    (_LOG, "grep -n started b.log", "1:- job started", 0),
    (_LOG, "grep -c job b.log", "2", 0),
    (_FRUIT, "grep -c fig fruit.txt", "1", 0),
    (_FRUIT, "head -n 2 fruit.txt", "fig=3\nplum=12", 0),
    (_LOG, "head -n 1 b.log", "- job started", 0),
    (_FRUIT, "tail -n 2 fruit.txt", "plum=12\npear=7", 0),
    (_LOG, "tail -n 1 b.log", "- disk cleared", 0),
    (_FRUIT, "cut -d= -f1 fruit.txt", "fig\nplum\npear", 0),
    (_TABLE, "cut -d, -f1 pets.csv | sort", "bo\npet\nrex", 0),
]
_MISSING = [
    ("", "cat memo.txt", "cat: memo.txt: No such file or directory", 1),
    ("", "ls photos", "ls: cannot access 'photos': No such file or directory", 2),
    ("", "rm old.tmp", "rm: cannot remove 'old.tmp': No such file or directory", 1),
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


def for_command(command: str, script: Script, needed: Sequence[str], known: Known, exit_codes: bool) -> Primer | None:
    """Return a command's primer, or None if its output may depend on earlier commands other than through files."""
    found = [file for path in needed if (file := known.files.last_known(path))]
    program, path = command.split()[:1], _operand(script, known)
    is_unseen = path is not None and known.files.last_known(path) is None and exists_if_known(known.files, path) is None
    if path and is_unseen and program != ["rm"]:
        return file_primers.for_read(path, known).primer if program == ["cat"] and not exit_codes else None
    if path and exists_if_known(known.files, path) is False:
        examples, found = _MISSING, []
    elif any(run.is_unclear for run in script.runs):
        examples, found = _RUNNING, [file for file in takewhile(lambda file: not file.is_folder, found) if file.text]
    elif script.writes:
        examples, found = _WRITING, []
    else:
        examples = _LISTING if found and found[0].is_folder else _READING
    if not found and (examples is _READING or (examples is _RUNNING and not exit_codes)):
        return None
    is_plain_cat = program == ["cat"] and len(found) == 1 and not exit_codes
    if is_plain_cat and (primer := file_primers.rewrite_primer(found[0], known)):
        return primer
    examples = _choose_examples(examples, command)
    shows_hidden = program != ["ls"] or any(word[:1] == "-" and "a" in word.lower() for word in command.split())
    context = "".join(_describe(file, known, shows_hidden) for file in found)[: file_primers.MAX_CHARS]
    turns = [
        (f"{state}$ {typed}", f"{output}\nExit Code: {code}" if exit_codes else output)
        for state, typed, output, code in examples
    ]
    return Primer(_TERMINAL, turns, f"{context}$ {command.rstrip()}", max_tokens=512)


def _operand(script: Script, known: Known) -> str | None:
    """Return the path if the command is a plain `cat`, `ls` or `rm` of one path."""
    if len(script.runs) != 1 or len((run := script.runs[0]).words) != 2 or len(run.folders) != 1 or not run.folders[0]:
        return None
    program, operand = run.words
    if program.text not in ("cat", "ls", "rm") or operand.is_option or operand.is_glob or operand.is_dynamic:
        return None
    return known.files.resolve(operand.text, run.folders[0])


def _choose_examples(examples: Sequence[_Example], command: str) -> list[_Example]:
    """Choose the examples for a command, with the most similar last, where it has the most influence.

    If two examples use the command's own program, those of other programs would only mislead.
    """

    def similarity(example: _Example) -> tuple[bool, int]:
        ours, theirs = command.split(), example[1].split()
        options = [{word for word in words if word[0] in "-|" or word.isdigit()} for words in (ours, theirs)]
        return ours[:1] == theirs[:1], -len(options[0] ^ options[1])

    ordered = sorted(examples, key=similarity)
    if sum(similarity(example)[0] for example in examples) >= 2:
        return ordered[-2:]
    return list({example[1].split()[0]: example for example in ordered}.values()) if examples is _READING else ordered


def _describe(file: File, known: Known, shows_hidden: bool) -> str:
    name = posixpath.relpath(file.path, known.files.cwd) if is_within(file.path, known.files.cwd) else file.path
    if file.is_folder:
        names = {child.name for child in last_known_in(known.files, file.path)}
        names |= file_primers.created_in(file.path, known)
        listed = sorted(entry for entry in names if shows_hidden or entry[0] != ".")
        return "\n".join([f"Folder {name} holds:", *listed]) + "\n"
    changes = file_primers.changes_to(file, known).replace("Change:", "Then:")
    return f"File {name}:\n{(file.text or '').rstrip()}\n{changes}"
