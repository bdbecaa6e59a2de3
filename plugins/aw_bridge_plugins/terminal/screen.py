"""Telling a command's output from the prompts and the echo around it."""

import re

_PROMPT = re.compile(
    r"(?:\([^()\n]{1,40}\) )?(?:[\w.-]+@[\w.-]+:(?P<folder>[^\n#$]*)|\[[\w.-]+@[^\]\n]+\]|bash-[\d.]+)[#$] ?|\$(?: |$)"
)


def final_prompt(screen: str) -> re.Match[str] | None:
    """The prompt that the screen ends on, if the shell is waiting for a command."""
    return _PROMPT.fullmatch(screen.rstrip().rpartition("\n")[2])


def output_of(command: str, screen: str) -> tuple[str, bool]:
    """What the command printed, and whether the screen showed its echo."""
    typed = [line.strip() for line in command.strip().split("\n")]
    lines = screen.rstrip().split("\n")
    if final_prompt(screen):
        lines.pop()
    echoes = [at for at, line in enumerate(lines) if _echoes(_after_prompt(line), typed[0])]
    if not echoes:
        return _without_last_prompt(lines), False
    # A screen may begin with earlier turns, among them this very command.
    start = echoes[max(len(echoes) - typed.count(typed[0]), 0)]
    rest, shown = lines[start + 1 :], _after_prompt(lines[start]) or ""
    while rest and rest[0] and typed[0].replace(" ", "").startswith((shown + rest[0]).replace(" ", "")):
        shown += rest.pop(0)  # the echo was wrapped
    waiting, output = typed[1:], []
    for line in rest:
        entered = line[1:].strip() if line.startswith(">") else _after_prompt(line)
        if waiting and entered == waiting[0]:
            waiting.pop(0)
        else:
            output.append(line)
    return _without_last_prompt(output), True


def _after_prompt(line: str) -> str | None:
    prompt = _PROMPT.match(line)
    return line[prompt.end() :].strip() if prompt else None


def _echoes(shown: str | None, typed: str) -> bool:
    return shown is not None and (shown == typed or (len(shown) >= 30 and typed.startswith(shown)))


def _without_last_prompt(lines: list[str]) -> str:
    """Output with no final newline has the next prompt on its own last line."""
    return re.sub(r"(?:root|user|ubuntu)@[\w.-]{1,64}:[/~][^\n#$]{0,200}[#$]\Z", "", "\n".join(lines))
