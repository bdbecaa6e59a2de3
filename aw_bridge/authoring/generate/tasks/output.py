"""Writing generated tasks to a file, and a copy of the world file that refers to it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aw_bridge.authoring.world_writer import editing
from aw_bridge.engine.loading.world_parts import NamedPath
from aw_bridge.util.documents.json_lines import as_line, read_lines
from aw_bridge.util.documents.text import read_text, refuse_overwrite, user_path, write_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, members
from aw_bridge.wiring.outputs import refuse_input


def task_files_of(world: Path) -> tuple[Path, Path]:
    """Return the paths of a world's generated tasks and of their journal."""
    return world.with_name(f"{world.stem}.generated.jsonl"), world.with_name(f"{world.stem}.proposals.jsonl")


class Output:
    """The files that `generate tasks` writes: the world, its tasks and the journal. `tasks` names another task file."""

    def __init__(self, source: Path, path: Path, named: Sequence[NamedPath], tasks: Path | None = None) -> None:
        refuse_overwrite(path, force=True)
        self.path, self._source = path, source
        generated, self.journal = task_files_of(path)
        self.tasks = tasks or generated
        refuse_input(path, [source.parent / user_path(each.name) for each in named], "a part of the world")
        self.is_in_place = path.exists() and path.samefile(source)
        self._is_included = any((source.parent / each.name).resolve() == self.tasks.resolve() for each in named)
        is_moved = source.parent.resolve() != path.parent.resolve()
        self._paths_to_adjust = [each for each in named if is_moved and not user_path(each.name).is_absolute()]
        for document, _, name in self._paths_to_adjust:
            if document != source:
                raise InputError(
                    f"{document} names {name}, relative to the world. Write the new world beside {source}."
                )

    def replaced_ids(self) -> set[str]:
        """Return the ids of the world's tasks that an earlier generation wrote to the same tasks file."""
        return {str(task.get("id")) for _, task in read_lines(self.tasks)} if self._is_included else set()

    def write(self, tasks: Sequence[JSON], *, is_resumed: bool) -> None:
        """Write the tasks and the world. If the world goes to another folder, its relative paths are adjusted."""
        if is_resumed and self.tasks.exists():
            tasks = _with_edits(tasks, [task for _, task in read_lines(self.tasks)])
        write_text(self.tasks, "".join(map(as_line, tasks)))
        if is_resumed and self.path.exists() and self.tasks.name in read_text(self.path):
            return  # it may have been edited since
        with editing(self._source, to=self.path) as world:
            for _, (*parents, key), name in self._paths_to_adjust:
                parent: Any = world
                for step in parents:
                    parent = parent[step]
                real = self._source.parent.resolve() / name.replace("\\", "/")
                parent[key] = _replace_path(parent[key], name, Path(os.path.relpath(real, self.path.parent.resolve())))
            if not self._is_included:
                if not isinstance(earlier := world.get("tasks"), list):
                    world["tasks"] = [earlier] if earlier else []
                world["tasks"].insert(len(world["tasks"]), self.tasks.name)


def _with_edits(tasks: Sequence[JSON], in_the_file: Sequence[JSON]) -> list[JSON]:
    """Return the file's tasks as the user left them, followed by the tasks that were generated after them."""
    ids = {str(task.get("id")) for task in in_the_file}
    last = max((index for index, task in enumerate(tasks) if task["id"] in ids), default=-1)
    return [*in_the_file, *tasks[last + 1 :]]


def _replace_path(value: Any, old: str, new: Path) -> Any:
    """Replace a path in a value. The path may stand alone, before a function's name, or after `local:`."""
    if isinstance(value, str):
        forms = {old: new.as_posix(), f"local:{old}": f"local:./{new.as_posix()}"}
        return forms.get(value) or (new.as_posix() + value[len(old) :] if value.startswith(f"{old}:") else value)
    for key, item in list(members(value)):
        value[key] = _replace_path(item, old, new)
    return value
