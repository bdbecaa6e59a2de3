"""The `bench` commands."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import count, say, say_json, say_table, warn
from aw_bridge.util.errors import ModelError

if TYPE_CHECKING:
    from aw_bridge.evaluation.bench.row_job import Tally

_stage_options = options.together(
    click.option(
        "-o", "--output", required=True, type=options.PATH, metavar="FILE", help="The rows to write, or to resume."
    ),
    options.jobs("Requests", 8),
    click.option("--force", is_flag=True, help="Start afresh, even if the output exists."),
    options.model_options,
)


@click.group()
def bench() -> None:
    """Run AgentWorldBench, or a benchmark made by `export --format awb`.

    The three stages read and write upstream's rows, so any of them can be exchanged for upstream's.
    """


@bench.command()
@click.option(
    "--data",
    default="hf:Qwen/AgentWorldBench",
    show_default=True,
    metavar="DIR",
    help="A folder of DOMAIN_test.jsonl files, one such file, or hf:NAME for the hub.",
)
@click.option("--domain", "domains", multiple=True, metavar="NAME", help="Only this domain. It can be repeated.")
@click.option("--limit", type=options.POSITIVE, metavar="N", help="Only the first N rows of each domain.")
@click.option("--temperature", type=options.Number(0, 10), metavar="T", help="[default: 0.6]")
@click.option("--max-tokens", type=options.POSITIVE, metavar="N", help="The room for a reply. [default: 32768]")
@click.option("--seed", type=options.SEED, default=0, metavar="N", help="The model's seed. [default: 0]")
@_stage_options
@options.as_json
def infer(data: str, output: Path, as_json: bool, **flags: Any) -> int:
    """Have the world model predict each row's observation.

    Example: aw-bridge bench infer --data AgentWorldBench -o predictions.jsonl
    """
    import anyio

    from aw_bridge.evaluation.bench.inferring import infer

    return _say_tally(anyio.run(partial(infer, data, output, on_progress=warn, **flags)), output, as_json)


@bench.command()
@click.argument("file", type=options.PATH)
@click.option(
    "--prompts", type=options.PATH, metavar="DIR", help="A copy of upstream's repository, for comparable scores."
)
@_stage_options
@options.judge_options
@options.as_json
def judge(file: Path, output: Path, as_json: bool, **flags: Any) -> int:
    """Have a judge model score each prediction in FILE against the truth.

    Example: aw-bridge bench judge predictions.jsonl -o judged.jsonl --judge litellm:openai/gpt-5.2
    """
    import anyio

    from aw_bridge.evaluation.bench.judging import judge

    return _say_tally(anyio.run(partial(judge, file, output, on_progress=warn, **flags)), output, as_json)


def _say_tally(tally: "Tally", output: Path, as_json: bool) -> int:
    if as_json:
        say_json({"output": str(output.absolute())} | tally._asdict())
    else:
        resumed = f", of which {tally.resumed} were there already" if tally.resumed else ""
        say(f"Wrote {output}: {count(tally.rows, 'row')}{resumed}. {tally.failed} failed.")
    if tally.failed:
        warn(f"{count(tally.failed, 'row')} failed, and will not be scored. The first: {tally.first_failure}")
        warn("To try them again, give the same command.")
    return ModelError.exit_code if tally.failed == tally.rows else 0


@bench.command()
@click.argument("file", type=options.PATH)
@options.as_json
def score(file: Path, as_json: bool) -> int:
    """Turn the judged rows in FILE into scores from 0 to 100.

    Example: aw-bridge bench score judged.jsonl
    """
    from aw_bridge.evaluation.bench.rubric import DIMENSIONS
    from aw_bridge.evaluation.bench.scoring import score

    figures = score(file)
    if as_json:
        say_json(figures)
    else:
        keys = (*DIMENSIONS, "overall")
        rows = [
            (name, str(row["scored"]), str(row["failed"]), *("-" if row[k] is None else f"{row[k]:.2f}" for k in keys))
            for name, row in [*figures["domains"].items(), ("all", figures)]
        ]
        say_table([("DOMAIN", "SCORED", "FAILED", *map(str.upper, keys)), *rows])
    if not figures["scored"]:
        warn("Every row failed, so there is no score.")
    return 0 if figures["scored"] else ModelError.exit_code
