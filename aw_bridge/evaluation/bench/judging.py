"""`bench judge`: the five scores for each prediction."""

from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from aw_bridge.engine.domain import agentworld
from aw_bridge.engine.scoring.judge import Judge
from aw_bridge.evaluation.bench.row_job import RowJob, Tally
from aw_bridge.evaluation.bench.rows import Row, rows_in
from aw_bridge.evaluation.bench.rubric import DIMENSIONS, Case, Evaluation, evaluate, read_evaluation
from aw_bridge.evaluation.bench.upstream import read_prompts
from aw_bridge.util.errors import ModelError
from aw_bridge.util.values import JSON, digest
from aw_bridge.wiring.models import ChosenModels, NoModel
from aw_bridge.wiring.outputs import refuse_input

_UPSTREAM_SAMPLING = {"temperature": 0.6, "max_tokens": 32_768}


async def judge(
    predictions: Path,
    output: Path,
    *,
    prompts: Path | None,
    jobs: int,
    force: bool,
    on_progress: Callable[[str], object],
    **flags: Any,
) -> Tally:
    """Have the judge score each prediction, and write the rows with their scores to `output`.

    `prompts` is a copy of upstream's repository. Without it, the judge gets our own prompt.
    """
    rows = rows_in([predictions])
    refuse_input(output, [predictions])
    for row in rows:
        _case_of(row)  # a bad row is named before any request is paid for
    upstream = read_prompts(prompts, sorted({row.domain for row in rows})) if prompts else None
    models = ChosenModels.without_world(**flags | {"model": NoModel()})
    settings = models.judge_settings.model_copy(update=_UPSTREAM_SAMPLING if prompts else {})
    scorer = Judge(models.judge, settings, None)
    scorer.require("`bench judge`")

    async def evaluation(row: Row, case: Case) -> Evaluation:
        if upstream is None:
            return await evaluate(scorer, case)
        ruling = await scorer.ask_whole(upstream.question(case), read_evaluation, upstream.systems[row.domain])
        return read_evaluation(ruling.text)

    async def score(row: Row) -> JSON:
        values, case = row.unjudged, _case_of(row)
        if not row.prediction:
            return values | {"failed": 1.0, "error_message": row.values.get("error_message") or "it has no prediction"}
        values["extracted_output"] = case.predicted
        try:
            scores, strengths, weaknesses, raw = await evaluation(row, case)
        except ModelError as error:
            return values | {"total_score": 0, "failed": 1.0, "error_message": str(error)}
        remarks = {"strengths": strengths, "weaknesses": weaknesses, "judge_raw_output": raw}
        total = {"total_score": fmean(scores.values()), "failed": 0.0}
        return values | dict.fromkeys(DIMENSIONS, 0) | scores | total | remarks

    prompt_id = digest(vars(upstream))[:12] if upstream else "aw-bridge"
    stamp = {"judge_model": models.judge.name, "judge_prompt": prompt_id}
    job = RowJob(output, stamp, lambda row: (row.key, row.values.get("gen")), score, lambda v: v.get("failed") == 0)
    try:
        return await job.run(rows, rows, jobs=jobs, force=force, on_progress=on_progress)
    finally:
        await models.aclose()


def _case_of(row: Row) -> Case:
    predicted = agentworld.read_observation(agentworld.split_reasoning(row.prediction)[1])
    return Case(row.history, row.action, predicted or "", agentworld.without_marker(row.truth))
