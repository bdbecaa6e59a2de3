"""A run's results as a file that can be committed."""

from collections import Counter
from pathlib import Path

from aw_bridge.evaluation.compare.results import FORMAT, NO_TASK, VERSION, EpisodeResult, RunResults
from aw_bridge.runner.report import Report
from aw_bridge.util.documents.base import Location, dotted
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.text import read_text, write_text
from aw_bridge.util.documents.validation import validated
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import as_mapping, to_json

MARK = f'"{FORMAT}"'
"""Every baseline has this text."""


def save(results: RunResults, path: Path) -> None:
    """Write a baseline, in a fixed order and with one line for each task and episode, so that diffs are readable."""
    data = results.model_dump(mode="json", exclude_defaults=True)
    tasks = [f"{to_json(task)}: {to_json(hashed)}" for task, hashed in sorted(data.pop("tasks").items())]
    episodes = sorted(data.pop("episodes"), key=lambda each: (each["task"], each.get("variant", ""), each["seed"]))
    lines = [f"{to_json(key)}: {to_json(value)}" for key, value in data.items()]
    lines += ['"tasks": {\n    ' + ",\n    ".join(tasks) + "\n  }"]
    lines += ['"episodes": [\n    ' + ",\n    ".join(map(to_json, episodes)) + "\n  ]"]
    write_text(path, "{\n  " + ",\n  ".join(lines) + "\n}\n")


def load(path: Path) -> RunResults:
    """Read a baseline, or the output of `run --json`. An InputError names the place where it is damaged."""
    document = JsonDocument(path, read_text(path))

    def error(location: Location, message: str) -> InputError:
        return document.error(location, f"{dotted(location)}: {message}" if location else message)

    data = as_mapping(document.data)
    if data.keys() >= {"run", "pass_rate"}:
        return _from_report(validated(Report, data, (), error))
    if data.get("format") != FORMAT:
        raise InputError(f"{path} is not a baseline. `aw-bridge baseline RUN -o FILE` writes one.")
    if isinstance(version := data.get("version"), int) and version > VERSION:
        problem = f"this file has format version {version}, and this aw-bridge reads up to {VERSION}."
        raise error(("version",), f"{problem} Upgrade aw-bridge.")
    results, seen = validated(RunResults, data, (), error), Counter[str]()
    for at, episode in enumerate(results.episodes):
        seen[episode.id] += 1
        if episode.task not in results.tasks:
            raise error(("episodes", at, "task"), "`tasks` has no such task.")
        if seen[episode.id] > 1:
            raise error(("episodes", at, "id"), "this episode is listed twice.")
    if len(results.episodes) != results.scored:
        raise error(("scored",), f"the run had {results.scored} episodes, and the file has {len(results.episodes)}.")
    return results


def _from_report(report: Report) -> RunResults:
    """A report has no tokens or struck faults by episode, so those are not compared."""
    return RunResults.model_validate(
        {
            "format": FORMAT,
            "version": VERSION,
            "run": report.run,
            "name": report.name,
            "incomplete": report.stopped,
            "scored": report.scored,
            "left_out": report.left_out,
            "tasks": dict.fromkeys(report.tasks or [NO_TASK]),
            "episodes": [EpisodeResult.of(each) for each in report.episodes if each.status != "simulator_error"],
        }
    )
