"""Separation of a command's output from the prompts and the echo around it."""

import re

_PROMPT = re.compile(
    r"""(?:\([^()\n]{1,40}\)[ ])?
        (?: (?:[\w.-]{1,64}@[\w.-]{1,64}:(?P<folder>[^\n\#$]*) | \[[\w.-]{1,64}@[^\]\n]+\] | (?:ba)?sh-[\d.]+) [\#$][ ]?
          | (?:[/~][\w./-]*[ ][\#$] | [\w.-]{1,64}@[\w.-]{1,64}[ ]\S+[ ][%$] | \$) (?:[ ]|$) )""",
    re.VERBOSE,
)


def final_prompt(screen: str) -> re.Match[str] | None:
    """Return the prompt that the screen ends with, or None if the shell is not waiting for a command."""
    return _PROMPT.fullmatch(screen.rstrip().rpartition("\n")[2])


def output_of(command: str, screen: str) -> tuple[str, bool]:
    """Return what the command printed, and whether the screen showed the command's echo."""
    typed = [line.strip() for line in command.strip().split("\n")]
    lines = screen.rstrip().split("\n")
    # Output with no final newline has the next prompt on its own last line.
    if (user := re.match(r"[\w.-]+@[\w.-]+:", lines[0])) and (index := lines[-1].rfind(user[0])) > 0:
        lines[-1:] = [lines[-1][:index], lines[-1][index:]] if final_prompt(lines[-1][index:]) else lines[-1:]
    echoes = [index for index, line in enumerate(lines) if _is_echo(_after_prompt(line), typed[0])]
    if not echoes:
        return "\n".join(lines[:-1] if final_prompt(screen) else lines), False
    # A screen may begin with earlier turns, which may include this same command.
    start = echoes[max(len(echoes) - typed.count(typed[0]), 0)]
    rest, shown = lines[start + 1 :], _after_prompt(lines[start]) or ""
    while rest and rest[0] and typed[0].replace(" ", "").startswith((shown + rest[0]).replace(" ", "")):
        shown += rest.pop(0)  # the echo was wrapped
    unechoed, output = typed[1:], []
    for line in rest:
        entered = line[1:].strip() if line.startswith(">") else _after_prompt(line)
        if unechoed and entered == unechoed[0]:
            unechoed.pop(0)
        else:
            output.append(line)
    if output and final_prompt(output[-1]):
        output.pop()
    return "\n".join(output), True


def _after_prompt(line: str) -> str | None:
    prompt = _PROMPT.match(line)
    return line[prompt.end() :].strip() if prompt else None


def _is_echo(shown: str | None, typed: str) -> bool:
    return shown is not None and (shown == typed or (len(shown) >= 30 and typed.startswith(shown)))
