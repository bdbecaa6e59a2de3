"""Replaying several files, and recording anew those that the agent has moved away from."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal

from aw_bridge.engine.log.steps import Record
from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.api import open_replay_file
from aw_bridge.evaluation.replay.conventions import DIVERGED, SUFFIX
from aw_bridge.evaluation.replay.report import Divergence
from aw_bridge.evaluation.replay.saving import for_each
from aw_bridge.runner.api import make_config
from aw_bridge.util.errors import BridgeError, InputError, ModelError

_WORST_FIRST = (InputError.exit_code, ModelError.exit_code, DIVERGED, 1)


class FileResult(Record):
    """What came of replaying one file of several."""

    file: str
    outcome: Literal["passed", "failed", "diverged", "error"]
    recorded: Literal["passed", "failed"] | None = None
    """The outcome that the file had. It is None after an error, and for an episode that was never scored."""
    as_recorded: bool = False
    """Whether the agent made all the recorded calls and no others, and passed or failed as it did then."""
    unused_steps: int = 0
    updated: bool = False
    """Whether the file was written anew."""
    divergence: Divergence | None = None
    problems: list[str] = []
    """Why the episode failed, or the error."""
    exit_code: int


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Return the files that are named, and the replay files in and below the folders that are."""
    files: list[Path] = []
    for path in paths:
        if not (found := sorted(path.rglob(f"*{SUFFIX}")) if path.is_dir() else [path]):
            raise InputError(f"{path} has no *{SUFFIX} file. `aw-bridge run --save {path}` writes them.")
        files += found
    return list({file.resolve(): file for file in files}.values())


def exit_code(results: Sequence[FileResult]) -> int:
    codes = {result.exit_code for result in results}
    return next((code for code in _WORST_FIRST if code in codes), max(codes, default=0))


async def replay_all(
    files: Sequence[Path],
    agent: Sequence[str],
    on_result: Callable[[FileResult], object],
    *,
    update: bool,
    live: bool,
    world: Path | None,
    ignore: Sequence[str],
    **flags: Any,
) -> None:
    """Replay each file. With `update`, a replay goes on live where it leaves its file, and then replaces that file."""
    config, _ = make_config(agent, **{name: value for name, value in flags.items() if value is not None})

    async def replay(file: Path) -> FileResult:
        opening = open_replay_file(file, agent, world=world, live=live or update, ignore=ignore, **flags)
        async with opening as (executor, schedule):
            await executor.execute(schedule)
            report = schedule.report()
            is_stale = bool(report.divergence or ignore) or not report.as_recorded or schedule.has_new_checks
            # A crash may have nothing to do with the change, and would leave nothing to replay.
            has_crashed = report.episode.status == "agent_error" != report.recorded.status
            if updated := update and is_stale and not has_crashed:
                replay_file.save(schedule.recording(), file.resolve(), config.masker())
        is_failure = not report.passed and (report.recorded.passed or has_crashed or not update)
        return FileResult(
            file=str(file),
            outcome="diverged" if report.diverged else "passed" if report.passed else "failed",
            recorded=None if report.recorded.status == "running" else "passed" if report.recorded.passed else "failed",
            as_recorded=report.as_recorded,
            unused_steps=report.unused_steps,
            updated=updated,
            divergence=report.divergence,
            problems=[] if report.diverged else report.episode.problems,
            exit_code=DIVERGED if report.diverged else int(is_failure),
        )

    async def replay_or_explain(file: Path) -> None:
        try:
            on_result(await replay(file))
        except BridgeError as error:
            on_result(FileResult(file=str(file), outcome="error", problems=[str(error)], exit_code=error.exit_code))

    await for_each(files, replay_or_explain, 1 if config.real or config.keep else config.jobs)
