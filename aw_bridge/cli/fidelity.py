"""The `fidelity` command."""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from aw_bridge.cli import options
from aw_bridge.cli.coverage import say_code_report, say_coverage
from aw_bridge.cli.output import count, say, say_json, say_table, warn
from aw_bridge.cli.view import page_writer

if TYPE_CHECKING:
    from aw_bridge.evaluation.fidelity.report import FidelityReport, Figures, FreeRun, ModelReport

_METRICS = ("exact_match", "masked_match", "same_structure", "same_outcome", "similarity")
_HEADINGS = ("STEPS", "EXACT", "MASKED", "STRUCTURE", "OUTCOME", "SIMILAR")


@click.command()
@click.argument("world", type=options.PATH)
@click.option("--episode", "episodes", multiple=True, metavar="ID", help="Only this episode. It can be repeated.")
@click.option("--code-only", is_flag=True, help="Use no model: give only the code's coverage and counterexamples.")
@click.option("--sample", type=options.POSITIVE, metavar="N", help="Score only N of the steps that need the model.")
@click.option(
    "--free/--no-free", default=True, help="Also run free on the simulator's own results, but not in a sample."
)
@click.option("--judged", is_flag=True, help="Add the judge's five scores for the model's steps. --judge implies it.")
@click.option(
    "--worst", type=click.IntRange(0), default=5, metavar="N", show_default=True, help="Misses to show as diffs."
)
@click.option("--min", "least", type=options.Share(), metavar="SHARE", help="Exit 1 if a model is below this.")
@click.option(
    "--metric",
    type=click.Choice([*_METRICS, "true_episodes"]),
    default=_METRICS[0],
    show_default=True,
    help="What --min is of.",
)
@options.jobs("Episodes")
@click.option("--seed", type=options.SEED, default=0, metavar="N", help="The model's seed. [default: 0]")
@options.several_models
@options.judge_options
@options.store
@options.html
@options.as_json
def fidelity(
    world: Path, code_only: bool, least: float | None, metric: str, as_json: bool, html: Path | None, **flags: Any
) -> int:
    """Score the simulator against the store's real episodes.

    Each recorded call is sent to the simulator, and its result is compared with the real one. Episodes that WORLD has
    learnt from are left out. Repeat --model to compare models.

    Example: aw-bridge fidelity world.yaml --min 0.8 --metric true_episodes
    """
    import anyio

    from aw_bridge.evaluation.fidelity.api import fidelity

    if code_only:
        _score_code(world, flags["episodes"], flags["store"], flags["worst"], as_json=as_json)
        return 0
    if metric == "true_episodes" and (flags["sample"] or not flags["free"]):
        raise click.UsageError("--metric true_episodes needs the free run, which --sample and --no-free leave out.")
    write_page = page_writer(html, flags["store"])
    report = anyio.run(partial(fidelity, world, on_progress=warn, **flags))
    if as_json:
        say_json(report.model_dump())
    else:
        _say_report(report)
    write_page(report.run)
    below = [each for each in report.models if least is not None and getattr(each, metric) < least]
    for each in below:
        warn(f"{each.model}: {metric} is {getattr(each, metric):.3f}, which is below --min {least:g}.")
    return 1 if below else 0


def _score_code(world: Path, episodes: Sequence[str], store: str | None, worst: int, *, as_json: bool) -> None:
    from aw_bridge.evaluation.fidelity.api import code_fidelity

    context = click.get_current_context()
    for parameter in context.command.params:
        is_typed = context.get_parameter_source(str(parameter.name)) is ParameterSource.COMMANDLINE
        if is_typed and parameter.name not in ("world", "code_only", "episodes", "store", "worst", "as_json"):
            raise click.UsageError(
                f"{'/'.join([*parameter.opts, *parameter.secondary_opts])} does not go with --code-only."
            )
    report = code_fidelity(world, episodes, store)
    if as_json:
        say_json(report.model_dump())
    else:
        say_code_report(report, worst)


def _say_report(report: "FidelityReport") -> None:
    for each in report.models:
        _say_model(each)
    if len(report.models) > 1:
        say("Masked match, side by side\n")
        rows = [(tool, *(_percent(m.tools[tool].masked_match) for m in report.models)) for tool in report.tools]
        rows.append(("answered by the model", *(_percent(m.from_model.masked_match) for m in report.models)))
        rows.append(("all", *(_percent(m.masked_match) for m in report.models)))
        rows.append(("whole episodes, running free", *(_percent(m.true_episodes) for m in report.models)))
        say_table([("TOOL", *(m.model for m in report.models)), *rows])
        say()
    if report.coverage and (report.coverage.exact or report.coverage.wrong):
        say_coverage(report.coverage)
        say()
    if report.counterexamples:
        say(f"{count(len(report.counterexamples), 'counterexample')} to improve the code with: see --code-only.")
    say(f"{count(report.episodes, 'real episode')}. {report.exact_share:.0%} of their steps need no model.")
    if report.sample:
        say(f"Only a sample was scored: {report.steps} of the steps that need the model.")
    if report.left_out:
        say(f"Left out, since the world has learnt from them: {count(len(report.left_out), 'episode')}.")


def _say_model(report: "ModelReport") -> None:
    if report.free:
        _say_free_run(report, report.free)
    say(f"{report.model}, on the true history\n")
    parts = _reads_and_writes(report)
    parts |= {"answered with no model": report.from_state, "answered by the model": report.from_model, "all": report}
    rows = [(name, *_cells(figures), str(figures.model_steps)) for name, figures in (report.tools | parts).items()]
    say_table([("TOOL", *_HEADINGS, "BY MODEL"), *rows])
    if report.interval:
        low, high = map(_percent, report.interval)
        say(f"\nMasked match: {_percent(report.masked_match)}, with a 95% interval of {low} to {high}.")
    if report.failed:
        say(f"No usable reply, and so a miss: {count(report.failed, 'step')}.")
    if report.judge:
        say("\nThe judge's scores for the model's answers, from 0 to 100\n")
        judged = {name: figures.judge for name, figures in (report.tools | {"all": report}).items() if figures.judge}
        rows = [(name, *(f"{score:.0f}" for score in scores.values())) for name, scores in judged.items()]
        say_table([("TOOL", *map(str.upper, report.judge)), *rows])
    if report.judge_failed:
        say(f"Failed, and not scored: {count(report.judge_failed, 'judge call')}.")
    for miss in report.worst:
        arguments = json.dumps(miss.arguments, ensure_ascii=False)
        say(f"\n{miss.episode}, step {miss.step}  {miss.tool} {arguments[:300]}  [{miss.source}]")
        say("\n".join(f"   {line}" for line in miss.diff.split("\n")))
    say()


def _say_free_run(report: "ModelReport", free: "FreeRun") -> None:
    total, (low, high) = len(free.episodes), map(_percent, report.true_interval or (0, 1))
    say(
        f"{report.model}: {total - free.diverged} of {count(total, 'episode')} stayed true from first step to last, "
        f"running free.\nThat is {_percent(report.true_episodes)}, with a 95% interval of {low} to {high}.\n"
    )
    rows = [
        (name, *_cells(figures), str(figures.diverged), str(figures.first_divergence or "-"))
        for name, figures in (free.tools | {"all": free}).items()
    ]
    rows[-1:-1] = [(name, *_cells(figures), "", "") for name, figures in _reads_and_writes(free).items()]
    say_table([("TOOL", *_HEADINGS, "DIVERGED HERE", "AT STEP"), *rows])
    say()


def _reads_and_writes(report: "ModelReport | FreeRun") -> dict[str, "Figures"]:
    return {name: figures for name, figures in (("reads", report.reads), ("writes", report.writes)) if figures}


def _cells(figures: "Figures") -> Sequence[str]:
    return str(figures.steps), *(_percent(getattr(figures, name)) for name in _METRICS)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"
