"""The `compare` and `baseline` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import command_line, count, say, say_json, say_table, warn
from aw_bridge.util.errors import InputError, ModelError

if TYPE_CHECKING:
    from aw_bridge.evaluation.compare.report import Comparison

_MAX_ROWS, _MAX_ROWS_BY_CHANCE, _MAX_EXAMPLES = 1000, 15, 5


@click.command()
@click.argument("before")
@click.argument("after")
@click.option("--markdown", "as_markdown", is_flag=True, help="Print Markdown, for a pull request.")
@options.prices
@options.store
@options.html
@options.as_json
def compare(before: str, after: str, as_markdown: bool, as_json: bool, html: Path | None, **flags: Any) -> int:
    """Find the tasks and faults that got better or worse between two runs.

    BEFORE and AFTER are each a run's id, its --name, or a baseline file. The exit code is 1 if anything is worse by
    more than chance explains, and otherwise 4 if a run lacks episodes.

    Example: aw-bridge compare baseline.json new-prompt
    """
    from aw_bridge.evaluation.compare import api
    from aw_bridge.evaluation.compare.markdown import markdown

    if as_json and as_markdown:
        raise click.UsageError("--json does not go with --markdown.")
    comparison = api.compare(before, after, **flags)
    if html:
        _write_page(comparison, html, flags["store"])
    if as_json:
        say_json(comparison.model_dump())
    elif as_markdown:
        say(markdown(comparison))
    else:
        _say_comparison(comparison, flags["store"])
    return 0 if comparison.passed else 1 if comparison.is_worse else ModelError.exit_code


def _write_page(comparison: "Comparison", path: Path, store: str | None) -> None:
    from aw_bridge.reporting.viewer.changes_page import write_changes
    from aw_bridge.reporting.viewer.one_file import MARK
    from aw_bridge.wiring.options import Options
    from aw_bridge.wiring.outputs import check_report

    check_report(path, MARK, store_path := Options.in_force(store=store).store_path)
    write_changes(store_path, comparison, path)
    warn(f"Wrote {path}.")


def _say_comparison(comparison: "Comparison", store: str | None) -> None:
    from aw_bridge.evaluation.compare import wording

    def table(headings: tuple[str, ...], rows: list[tuple[str, ...]], rest: str = "") -> None:
        if rows:
            say()
            say_table([[heading.upper() for heading in headings], *rows])
            if rest:
                say(rest)

    for word, side in zip(("Before", "After"), comparison.runs, strict=True):
        say(f"{word}: {side.label}{'' if side.label == side.run else f' ({side.run})'}")
    for noun, rows in (("Task", comparison.tasks), ("Fault", comparison.faults)):
        shown, rest = wording.shown_rows(rows, _MAX_ROWS, _MAX_ROWS_BY_CHANCE)
        cells = [(row.id, *wording.pass_cells(row)) for row in shown]
        cells += [("all", *wording.pass_cells(comparison))] if noun == "Task" else []
        table((noun, *wording.PASS_HEADINGS), cells, rest)
    table(wording.MEASURE_HEADINGS, wording.measure_rows(comparison))
    worse = [row for row in (*comparison.tasks, *comparison.faults) if row.change == "worse"]
    for name, example in [(row.id, row.example) for row in worse if row.example][:_MAX_EXAMPLES]:
        show = [] if comparison.runs[1].file else [command_line("episodes", "show", example.after, store=store)]
        say("\n  ".join([f"\n{name} now fails in {example.after}:", *example.problems, *show]))
    if worse and not any(side.file for side in comparison.runs):
        say(f"\nTo see episodes side by side, add --html FILE, or press Compare in {command_line('view', store=store)}")
    say("\n".join(["", *wording.notes(comparison), wording.headline(comparison)]))


@click.command()
@click.argument("run")
@click.option("-o", "--output", required=True, type=options.PATH, metavar="FILE", help="The file to write.")
@click.option("--force", is_flag=True, help="Replace an earlier baseline in that file.")
@options.store
@options.as_json
def baseline(run: str, output: Path, force: bool, store: str | None, as_json: bool) -> None:
    """Write a run's results as a small file to commit, which `compare` takes in place of the run.

    RUN is a run's id or its --name. The file has no prompts, results or answers.

    Example: aw-bridge baseline main -o baseline.json
    """
    from aw_bridge.evaluation.compare import baseline_file
    from aw_bridge.evaluation.compare.api import find_run
    from aw_bridge.evaluation.compare.results import results_of
    from aw_bridge.util.documents.text import refuse_overwrite
    from aw_bridge.wiring.archive import Archive
    from aw_bridge.wiring.outputs import has_mark, refuse_store

    with Archive(store) as archive:
        refuse_overwrite(output, force)
        refuse_store(output, archive.path)
        if output.exists() and not has_mark(output, baseline_file.MARK):
            raise InputError(f"{output} is no baseline, so it is not replaced. Choose another name.")
        results = results_of(archive.store, find_run(archive.store, run))
    if results.incomplete:
        raise InputError(f"{results.run} is incomplete, so it can't be a baseline. {results.incomplete}")
    if unscored := results.tasks.keys() - {episode.task for episode in results.episodes}:
        raise InputError(f"{results.run} has no scored episode of {min(unscored)!r}. Run it again with --resume.")
    baseline_file.save(results, output)
    if as_json:
        say_json({"run": results.run, "file": str(output), "episodes": len(results.episodes)})
    else:
        say(f"Wrote {output}: {count(len(results.episodes), 'episode')} of {results.run}.")
