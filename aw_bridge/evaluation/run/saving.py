"""`run --save`: a replay file for each task."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from aw_bridge.engine.store.store import Entry
from aw_bridge.evaluation.replay import replay_file
from aw_bridge.evaluation.replay.conventions import SUFFIX
from aw_bridge.evaluation.replay.saving import check_output, file_stem, for_each, replay_problem, save_episode
from aw_bridge.runner.executor import EpisodeExecutor
from aw_bridge.runner.report import SavedReplay
from aw_bridge.util.documents.text import check_writable
from aw_bridge.util.values import digest


class TaskReplays:
    """Saves one episode of each task of a run. It refuses a file that is in the way before the run starts."""

    def __init__(self, executor: EpisodeExecutor, folder: Path, force: bool) -> None:
        self.saved: list[SavedReplay] = []
        self._executor = executor
        # All the world's tasks count, so that a task's file has the same name whichever tasks are run.
        alike = Counter(file_stem(task.id).lower() for task in executor.world.tasks)
        self._paths: dict[str | None, Path] = {}
        check_writable(folder)
        for task in executor.config.task_ids(executor.world):
            stem = file_stem(task or "")
            stem += f"-{digest(task)[:8]}" if alike[stem.lower()] > 1 else ""
            check_output(self._paths.setdefault(task, folder / f"{stem}{SUFFIX}"), force)

    async def save(self, entries: Sequence[Entry]) -> None:
        """Save each task's first passed episode, or else its first failed one, and check that the file replays."""
        executor, chosen = self._executor, dict[str | None, Entry]()
        for entry in sorted(entries, key=lambda entry: not entry.summary.passed):
            if entry.summary.status != "simulator_error":
                chosen.setdefault(entry.summary.task, entry)
        for task, entry in chosen.items():
            save_episode(executor.store, entry, self._paths[task], executor.config.masker())

        async def check(entry: Entry) -> None:
            summary, file = entry.summary, str(self._paths[entry.summary.task])
            problem = await replay_problem(executor, replay_file.load(Path(file)))
            self.saved.append(
                SavedReplay(task=summary.task, episode=summary.id, file=file, passed=summary.passed, problem=problem)
            )

        await executor.stop_idle_agents()
        await for_each(chosen.values(), check, 1 if executor.config.real else executor.config.jobs)
        self.saved.sort(key=lambda replay: replay.file)
