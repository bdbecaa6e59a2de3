"""The `replay` command on several files, and its `--update`."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from aw_bridge.cli.executing import on_signal
from aw_bridge.cli.output import count, each_warning_once, say, say_json, warn

if TYPE_CHECKING:
    from aw_bridge.evaluation.replay.suite import FileResult


def replay_suite(
    paths: Sequence[Path], agent: list[str], command: Callable[..., str], *, as_json: bool, update: bool, **flags: Any
) -> int:
    """Replay files and folders, print the results, and return the exit code. `command` words a command to try next."""
    import anyio

    from aw_bridge.evaluation.replay import suite

    files, results = suite.files_in(paths), list["FileResult"]()

    def note(result: "FileResult") -> None:
        results.append(result)
        warn(f"[{len(results)}/{len(files)}] {result.file}  {result.outcome}")

    async def replay_all() -> None:
        async with anyio.create_task_group() as tasks:
            await tasks.start(on_signal, tasks.cancel_scope.cancel)
            await suite.replay_all(files, agent, note, update=update, **flags)
            tasks.cancel_scope.cancel()

    if flags["real"] or flags["keep"]:
        warn(f"aw-bridge: these are REAL: {'all servers' if flags['real'] else ', '.join(flags['keep'])}.")
    with each_warning_once(), redirect_stdout(sys.stderr):  # a user's check may print
        anyio.run(replay_all)
    results.sort(key=lambda result: result.file)
    is_complete = len(results) == len(files)
    if as_json:
        passed = is_complete and all(result.outcome == "passed" for result in results)
        say_json({"passed": passed, "files": [result.model_dump() for result in results]})
    elif update:
        _say_updates(results)
    else:
        _say_results(results, command(*paths, "--update"))
    if not is_complete:
        raise KeyboardInterrupt
    return suite.exit_code(results)


def _say_file(heading: str, lines: Sequence[str]) -> None:
    say("\n  ".join([heading, *(part for line in lines for part in line.splitlines())]))


def _say_results(results: Sequence["FileResult"], update_command: str) -> None:
    diverged = [result.divergence for result in results if result.outcome == "diverged" and result.divergence]
    shown: set[str] = set()
    for result in (result for result in results if result.outcome != "passed"):
        lines = list(result.problems)
        if divergence := result.divergence:  # one edit gives the same diff in every file
            lines += [divergence.what, "" if divergence.diff in shown else divergence.diff]
            shown.add(divergence.diff)
        _say_file(f"{result.outcome.upper()}  {result.file}", lines)
    for result in (result for result in results if result.outcome == "passed" and not result.as_recorded):
        how = [f"The agent left out {count(result.unused_steps, 'recorded call')}."] if result.unused_steps else []
        _say_file(f"PASSED, but not as recorded  {result.file}", how)
    outcomes = Counter(result.outcome for result in results)
    say(f"{count(len(results), 'file')}: {', '.join(f'{number} {name}' for name, number in sorted(outcomes.items()))}")
    if diverged and all(divergence.is_prompt_only for divergence in diverged):
        say(f"Only the prompt has changed. To test the new one, and record the files anew: {update_command}")
    elif diverged:
        say(f"If the agent is meant to differ, record the files anew: {update_command}")


def _say_updates(results: Sequence["FileResult"]) -> None:
    errors = [result for result in results if result.outcome == "error"]
    changed = [result for result in results if result.recorded not in (None, result.outcome)]
    for result in errors:
        _say_file(f"ERROR  {result.file} stays as it was", result.problems)
    for result in (each for each in results if each.recorded not in (None, each.outcome) or each.exit_code == 1):
        kept = [] if result.updated else ["The agent crashed, so the file stays as it was."]
        _say_file(f"{result.recorded} -> {result.outcome.upper()}  {result.file}", [*result.problems, *kept])
    updated = sum(result.updated for result in results)
    say(f"Recorded {updated} of {count(len(results), 'file')} anew. {count(len(changed), 'outcome')} changed.")
