"""One stage's pass over the rows. Each result is written to disk at once, so the stage can be resumed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from aw_bridge.evaluation.bench.rows import Row, read_rows
from aw_bridge.util.documents.json_lines import as_line
from aw_bridge.util.documents.text import refuse_overwrite, write_text
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON
from aw_bridge.wiring.concurrency import each, is_milestone
from aw_bridge.wiring.own_files import append_line

_ADVICE = "Pass --force to start afresh, or choose another name."


class Tally(NamedTuple):
    """How many rows a job was given, how many were done already, and how many failed."""

    rows: int
    resumed: int
    failed: int
    first_failure: str | None


@dataclass(frozen=True)
class RowJob:
    """Applies `work` to rows concurrently, and keeps the results in a JSON Lines file."""

    output: Path
    stamp: JSON
    """The fields that are added to each row to say what made it. Rows with another stamp can't be resumed."""
    key: Callable[[Row], object]
    work: Callable[[Row], Awaitable[JSON]]
    """Returns a row's values, with those that this stage adds."""
    is_done: Callable[[JSON], bool]

    async def run(
        self,
        rows: Sequence[Row],
        chosen: Sequence[Row],
        *,
        jobs: int,
        force: bool,
        on_progress: Callable[[str], object],
    ) -> Tally:
        """Work on the chosen rows that are not done yet, including those that failed before.

        In the end, the file has its rows in the order of `rows`.
        """
        refuse_overwrite(self.output, force=True)
        results = {} if force else self._read_earlier_results({self.key(row) for row in rows})
        waiting = {self.key(row): row for row in chosen if not self.is_done(results.get(self.key(row), {}))}
        resumed, finished = sum(self.key(row) not in waiting for row in chosen), 0
        if not (force and self.output.exists()):
            self._save(rows, results)  # a file that can't be written is found out before any request

        async def work(key: object) -> None:
            nonlocal finished
            made = await self.work(waiting[key]) | self.stamp
            if force and not finished:
                self._save(rows, results)
            results[key] = made
            append_line(self.output, made)
            finished += 1
            if is_milestone(finished, len(waiting)):
                on_progress(f"{finished}/{len(waiting)} rows")

        try:
            await each(waiting, work, jobs)
        finally:
            if finished:
                self._save(rows, results)
        failed = [values for row in chosen if not self.is_done(values := results[self.key(row)])]
        return Tally(len(chosen), resumed, len(failed), failed[0].get("error_message") if failed else None)

    def _read_earlier_results(self, keys: set[object]) -> dict[object, JSON]:
        results = {}
        for row in read_rows(self.output, may_be_cut_off=True) if self.output.exists() else ():
            if self.key(row) not in keys:
                raise InputError(f"{row.place}: this row is not one of the input's, so it can't be resumed. {_ADVICE}")
            for name, value in self.stamp.items():
                if row.values.get(name) != value and self.is_done(row.values):
                    raise InputError(f"{row.place}: its `{name}` is {row.values.get(name)!r}, not {value!r}. {_ADVICE}")
            results[self.key(row)] = row.values
        return results

    def _save(self, rows: Sequence[Row], results: dict[object, JSON]) -> None:
        write_text(self.output, "".join(as_line(results[key]) for row in rows if (key := self.key(row)) in results))
