"""The world with its new tasks: a copy of the given file, which names a file of them."""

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
    """Its generated tasks, and the journal of their proposals."""
    return world.with_name(f"{world.stem}.generated.jsonl"), world.with_name(f"{world.stem}.proposals.jsonl")


class Output:
    def __init__(self, source: Path, path: Path, named: Sequence[NamedPath]) -> None:
        refuse_overwrite(path, force=True)
        self.path, self._source = path, source
        self.tasks, self.journal = task_files_of(path)
        refuse_input(path, [source.parent / user_path(each.name) for each in named], "a part of the world")
        self.is_in_place = path.exists() and path.samefile(source)
        self._is_named = any((source.parent / each.name).resolve() == self.tasks.resolve() for each in named)
        is_moved = source.parent.resolve() != path.parent.resolve()
        self._moved = [each for each in named if is_moved and not user_path(each.name).is_absolute()]
        for document, _, name in self._moved:
            if document != source:
                raise InputError(
                    f"{document} names {name}, relative to the world. Write the new world beside {source}."
                )

    def replaced_ids(self) -> set[str]:
        """Of the world's tasks, those that an earlier time wrote to the same file."""
        return {str(task.get("id")) for _, task in read_lines(self.tasks)} if self._is_named else set()

    def write(self, tasks: Sequence[JSON], *, is_resumed: bool) -> None:
        if is_resumed and self.tasks.exists():
            tasks = _with_edits(tasks, [task for _, task in read_lines(self.tasks)])
        write_text(self.tasks, "".join(map(as_line, tasks)))
        if is_resumed and self.path.exists() and self.tasks.name in read_text(self.path):
            return  # it may have been edited since
        with editing(self._source, to=self.path) as world:
            for _, (*above, key), name in self._moved:
                holder: Any = world
                for step in above:
                    holder = holder[step]
                real = self._source.parent.resolve() / name.replace("\\", "/")
                holder[key] = _renamed(holder[key], name, Path(os.path.relpath(real, self.path.parent.resolve())))
            if not self._is_named:
                if not isinstance(earlier := world.get("tasks"), list):
                    world["tasks"] = [earlier] if earlier else []
                world["tasks"].insert(len(world["tasks"]), self.tasks.name)


def _with_edits(tasks: Sequence[JSON], in_the_file: Sequence[JSON]) -> list[JSON]:
    """The file's tasks as the user left them, and then those that were generated after the last of them."""
    ids = {str(task.get("id")) for task in in_the_file}
    last = max((index for index, task in enumerate(tasks) if task["id"] in ids), default=-1)
    return [*in_the_file, *tasks[last + 1 :]]


def _renamed(value: Any, old: str, new: Path) -> Any:
    """A path stands alone, before a function's name, or after `local:`."""
    if isinstance(value, str):
        forms = {old: new.as_posix(), f"local:{old}": f"local:./{new.as_posix()}"}
        return forms.get(value) or (new.as_posix() + value[len(old) :] if value.startswith(f"{old}:") else value)
    for key, item in list(members(value)):
        value[key] = _renamed(item, old, new)
    return value
