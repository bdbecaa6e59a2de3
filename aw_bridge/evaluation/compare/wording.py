"""A comparison in words and table cells, which the terminal, Markdown and the viewer share."""

from collections.abc import Callable, Iterator, Sequence

from aw_bridge.evaluation.compare.report import Comparison, Difference, Measure, Row

PASS_HEADINGS = ("Before", "After", "Points", "95% interval", "Change")
MEASURE_HEADINGS = ("For an episode", "Before", "After", "Difference", "95% interval")
_MAX_NAMES = 20
_ENOUGH_EPISODES = 8


def headline(comparison: Comparison) -> str:
    """Return the verdict in a sentence."""
    parts = []
    for change in ("worse", "better"):
        found = ["the overall pass rate"] if comparison.change == change else []
        for noun, rows in (("task", comparison.tasks), ("fault", comparison.faults)):
            if number := sum(row.change == change for row in rows):
                found.append(f"{number} {noun}{'s' if number > 1 else ''}")
        parts += [f"{change.capitalize()}: {', '.join(found)}."] if found else []
    if not (comparison.is_worse or comparison.passed):
        parts.insert(0, "No verdict, since episodes are missing.")
    return " ".join(parts) or "No change beyond chance."


def change_word(row: Difference) -> str:
    return row.change.upper() if row.change != "same" else "may be chance" if row.difference else "same"


def pass_cells(row: Difference) -> tuple[str, ...]:
    """Return the cells under `PASS_HEADINGS`."""
    rates = (f"{side.passed}/{side.scored}" for side in (row.before, row.after))
    low, high, difference = (_signed(round(share * 100), "{:d}") for share in (*row.interval, row.difference))
    return *rates, difference, f"{low} to {high}", change_word(row)


def measure_rows(row: Difference) -> list[tuple[str, ...]]:
    """Return the rows under `MEASURE_HEADINGS`."""

    def cells(name: str, measure: Measure, form: str) -> tuple[str, ...]:
        interval = " to ".join(_signed(end, form) for end in measure.interval or ()) or "-"
        difference = _signed(measure.after - measure.before, form)
        return name, form.format(measure.before), form.format(measure.after), difference, interval

    measures = ("steps", row.steps, "{:,.2f}"), ("tokens", row.tokens, "{:,.0f}"), ("cost", row.cost, "${:,.5f}")
    return [cells(name, measure, form) for name, measure, form in measures if measure]


def _signed(number: float, form: str) -> str:
    text = form.format(abs(number))
    return text if text == form.format(0) else f"{'-' if number < 0 else '+'}{text}"


def shown_rows(rows: Sequence[Row], most: int, most_by_chance: int) -> tuple[list[Row], str]:
    """Return the rows whose pass rate differs, within two limits, and a sentence about the others or nothing."""
    changed = [row for row in rows if row.change != "same"]
    by_chance = [row for row in rows if row.change == "same" and row.difference]
    shown = [*changed[:most], *by_chance[:most_by_chance]]
    left_out = (
        (len(changed[most:]), "more that changed"),
        (len(by_chance[most_by_chance:]), "more whose difference may be chance"),
        (len(rows) - len(changed) - len(by_chance), "with the same pass rate"),
    )
    rest = ", ".join(f"{number} {words}" for number, words in left_out if number)
    return shown, rest and f"Not listed: {rest}."


def notes(comparison: Comparison, quoted: Callable[[str], str] = str) -> Iterator[str]:
    """Yield what a reader has to know to trust the tables. `quoted` is applied to each text of the user's."""

    def names(items: Sequence[str]) -> str:
        more = f", and {len(items) - _MAX_NAMES} more" if items[_MAX_NAMES:] else ""
        return ", ".join(map(quoted, items[:_MAX_NAMES])) + more

    before, after = (quoted(side.label) for side in comparison.runs)
    for side in comparison.runs:
        if side.incomplete:
            yield f"{quoted(side.label)} is incomplete: {quoted(side.incomplete)}"
        elif side.left_out:
            yield f"Episodes of {quoted(side.label)} that are left out for a simulator error: {side.left_out}"
    for words, items in (
        ("Not compared, since one run has no scored episode of them", comparison.unscored),
        (f"Not compared, since only {before} has them", comparison.only_before),
        (f"Not compared, since only {after} has them", comparison.only_after),
        ("Faults that the runs did not both try in the same way", comparison.faults_not_compared),
        ("These tasks were edited between the runs", comparison.edited),
        ("There is no cost without a --price for", comparison.unpriced),
    ):
        if items:
            yield f"{words}: {names(items)}"
    if comparison.other_world:
        yield "The worlds differ outside their tasks, so a change may not be the agent's."
    if not comparison.paired:
        yield "The runs share no seed. With the same --seed, they meet the same faults and invented data."
    if any(_needs_more_episodes(task) for task in comparison.tasks):
        yield f"With so few episodes, even a fall from all to none may be chance. Use -n {_ENOUGH_EPISODES}."


def _needs_more_episodes(task: Row) -> bool:
    is_few = min(task.before.scored, task.after.scored) < _ENOUGH_EPISODES
    return is_few and task.change == "same" and task.difference == -1
