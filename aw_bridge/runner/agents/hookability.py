"""Inspecting an agent's command: whether the hook can be loaded, and where a task's text would be run as code."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from itertools import dropwhile, groupby, pairwise
from pathlib import Path, PurePath

_PYTHON = re.compile(r"(?:python|pypy)[\d.]*[a-z]?", re.IGNORECASE)
_NODE = ("node", "nodejs")
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "ash", "fish")
_ISOLATING = ("docker", "docker-compose", "podman", "nerdctl", "kubectl", "apptainer", "singularity", "ssh", "sudo")
_WRAPPERS = ("env", "exec", "timeout", "nice", "nohup", "time", "stdbuf", "setsid", "taskset")
_RUNNERS = (
    *("uv", "uvx", "poetry", "pipenv", "pipx", "pdm", "hatch", "rye", "pixi", "conda", "mamba", "micromamba", "pyenv"),
    *("npm", "npx", "pnpm", "yarn", "volta", "mise", "make", "just", "direnv", "dotenv"),
)
_KNOWN = ("python", "opentelemetry-instrument", *_NODE, *_SHELLS, *_ISOLATING, *_WRAPPERS, *_RUNNERS)
_EVALUATES_ARGUMENTS = ("ssh", "make", "just", "su", "watch", "cmd", "powershell", "pwsh")
_CODE_FLAGS = {
    **dict.fromkeys(("python", *_SHELLS), r"-[a-zA-Z]*c"),
    **dict.fromkeys((*_NODE, "perl", "ruby", "bun", "tsx"), r"-[a-zA-Z]*[ep]|--eval|--print"),
    **dict.fromkeys(("npx", "npm"), r"-c|--call"),
    "env": r"-S|--split-string",
}
_TAKES_A_VALUE = re.compile(r"[-+][a-z]*[oOXWr]|--require|--import|--rcfile|exec")
_ASSIGNMENT = re.compile(r"(\w+)=(.*)", re.DOTALL)
_HOOK_VARIABLES = ("PYTHONPATH", "NODE_OPTIONS")
_URL = re.compile(r"(?:http|ws)s?://[^\s\"'<>]+")
_MAX_DEPTH = 8


def why_unhookable(words: Sequence[str], depth: int = 0) -> str | None:
    """Return why the hook can't be loaded into this command, or None.

    None is also returned if the command alone doesn't tell. The first episode then shows whether the hook was loaded.
    """
    if not words or depth > _MAX_DEPTH:
        return None
    name, rest = _program(words[0]), words[1:]
    if name == "python":
        return _python_problem(rest)
    if name in _ISOLATING:
        return f"{name} runs it in another environment"
    if name == "opentelemetry-instrument":
        return f"{name} puts its own start-up module in the place of ours"
    if name in _SHELLS:
        return _shell_problem(rest, depth + 1)
    if name in (*_WRAPPERS, *_RUNNERS):
        return _launcher_problem(name, rest, depth + 1)
    if name in _NODE or (program := shutil.which(words[0])) is None:
        return None
    if (first := _read_start(program).partition("\n")[0]).startswith("#!"):
        return why_unhookable([*first[2:].split(), program, *rest], depth + 1)
    real = os.path.realpath(program)
    return why_unhookable([real, *rest], depth + 1) if _is_known(real) else f"{name} is a native program"


def urls_for_native_programs(words: Sequence[str]) -> list[str]:
    """Return the URLs that a command passes to programs which don't load the hook."""
    script = _inline_code("sh", words[1:]) if words and _program(words[0]) in _SHELLS else None
    commands = [list(words)] if script is None else _split_commands(re.sub(r"[()`]", ";", script))
    programs = [list(dropwhile(_precedes_a_program, command)) for command in commands]
    return [
        url
        for program in programs
        if program and _program(program[0]) not in ("echo", "printf") and why_unhookable(program)
        for url in _URL.findall(" ".join(program))
    ]


def _precedes_a_program(word: str) -> bool:
    return word in ("export", "if", "then", "do", "else") or _ASSIGNMENT.fullmatch(word) is not None


def words_run_as_code(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each word that some program of the command would run as code, after that program's name."""
    for index, word in enumerate(words):
        name, rest = _program(word), words[index + 1 :]
        if name in _EVALUATES_ARGUMENTS and (
            index == 0 or (_program(words[0]) in (*_WRAPPERS, *_RUNNERS) and not any(map(_is_agent, words[:index])))
        ):
            yield from ((name, argument) for argument in rest)
        elif name in _CODE_FLAGS and (code := _inline_code(name, rest)) is not None:
            yield name, code


def _inline_code(name: str, words: Sequence[str]) -> str | None:
    """Return the code that a program is given with a flag such as `-c`, if there is any."""
    for index, (before, word) in enumerate(pairwise(["", *words])):
        if re.fullmatch(_CODE_FLAGS[name], word):
            return next((later for later in words[index + 1 :] if not later.startswith(("-", "+"))), None)
        if glued := re.match(rf"(?:{_CODE_FLAGS[name]})(?=.*\W)=?", word):
            return word[glued.end() :]
        if word == "-m" or not (word.startswith(("-", "+")) or word == "exec" or _TAKES_A_VALUE.fullmatch(before)):
            break  # a script, whose own arguments follow
    return None


def _program(word: str) -> str:
    name = PurePath(word).name.removesuffix(".exe")
    return "python" if _PYTHON.fullmatch(name) else name


def _is_agent(word: str) -> bool:
    """Whether this word starts the agent itself, so that the words after it are the agent's own arguments."""
    return _program(word) in ("python", *_NODE) or word.endswith((".py", "js", ".ts"))


def _is_known(word: str) -> bool:
    return _program(word) in _KNOWN


def _python_problem(words: Sequence[str]) -> str | None:
    is_value = False
    for word in words:
        if not is_value and not word.startswith("-"):
            break
        flags = re.fullmatch(r"-([a-zA-Z]*?)(?:([cmXW])(.*))?", "" if is_value else word, re.DOTALL)
        if flags and (isolating := re.search("[IES]", flags[1])):
            return f"python -{isolating[0]} does not load it"
        if flags and flags[2] in ("c", "m"):
            break
        is_value = bool(flags and flags[2] and not flags[3])
    return None


def _launcher_problem(name: str, words: Sequence[str], depth: int) -> str | None:
    for index, word in enumerate(words):
        if name == "env" and word in ("-i", "-", "--ignore-environment", *_HOOK_VARIABLES):
            return "env takes its variables away"
        if problem := _replaced_variable(word):
            return problem
        if _is_known(word) or (name in _WRAPPERS and shutil.which(word)):
            return why_unhookable(words[index:], depth)
    return None


def _replaced_variable(word: str) -> str | None:
    assignment = _ASSIGNMENT.fullmatch(word)
    if assignment and assignment[1] in _HOOK_VARIABLES and not re.search(rf"\$\{{?{assignment[1]}", assignment[2]):
        return f"it replaces {assignment[1]}. Set that before `aw-bridge` instead, or keep ${assignment[1]} in it"
    return None


def _shell_problem(words: Sequence[str], depth: int) -> str | None:
    inline = _inline_code("sh", words)
    file = next((word for word in words if word[:1] != "-"), "")
    commands = _split_commands(_read_start(file) if inline is None else inline)
    for command in commands:
        while command and _precedes_a_program(command[0]):
            if problem := _replaced_variable(command.pop(0)):
                return problem
        # Among several commands, a container or a native program may well be something other than the agent.
        starts_python = any(_program(word) == "python" for word in command) and _is_known(command[0])
        if (len(commands) == 1 or starts_python) and (problem := why_unhookable(command, depth)):
            return problem
    return None


def _split_commands(script: str) -> list[list[str]]:
    """Split a shell script into its simple commands. Lines that can't be parsed are skipped."""
    commands = []
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=";&|")
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            continue
        commands += [
            list(group) for is_operator, group in groupby(words, lambda w: not w.strip(";&|")) if not is_operator
        ]
    return commands


def _read_start(path: str) -> str:
    try:
        if not Path(path).is_file():
            return ""
        with Path(path).open("rb") as file:
            return file.read(100_000).decode(errors="replace")
    except (OSError, ValueError):
        return ""
