"""`bench infer`: the world model's prediction for each row."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from aw_bridge.engine.domain import agentworld
from aw_bridge.evaluation.bench.row_job import RowJob, Tally
from aw_bridge.evaluation.bench.rows import Row, data_files, rows_in
from aw_bridge.models.deadline import model_deadline
from aw_bridge.models.model import ContextOverflowError, Model, Request
from aw_bridge.models.settings import ModelSettings
from aw_bridge.util.errors import InputError, ModelError, suggest
from aw_bridge.util.values import JSON, clean_text, derive_seed
from aw_bridge.wiring.concurrency import check_is_up
from aw_bridge.wiring.models import ChosenModels
from aw_bridge.wiring.outputs import refuse_input

_MIN_REPLY_TOKENS = 256
_LEFT_TO_THE_SERVER = {"top_p": None, "top_k": None}
"""The sampling settings that are not sent, as in upstream's script."""


async def infer(
    data: str,
    output: Path,
    *,
    domains: Sequence[str],
    limit: int | None,
    temperature: float | None,
    max_tokens: int | None,
    seed: int,
    jobs: int,
    force: bool,
    on_progress: Callable[[str], object],
    **flags: Any,
) -> Tally:
    """Have the world model predict each chosen row of `data`, and write the rows with their predictions to `output`."""
    rows = rows_in(files := data_files(data))
    refuse_input(output, files)
    for row in rows:
        _ = row.messages, row.values.get("response") and row.truth  # a bad row is named before any request is paid for
    chosen, models = _select_rows(rows, domains, limit), ChosenModels.without_world(**flags)
    model, settings = models.world_model, models.settings
    given = {"temperature": temperature, "max_tokens": max_tokens}
    overrides = {name: value for name, value in given.items() if value is not None}
    sampling: JSON = agentworld.SAMPLING | _LEFT_TO_THE_SERVER | overrides

    async def predict(row: Row) -> JSON:
        values = row.unjudged
        try:
            request = Request(row.messages, seed=derive_seed(seed, row.key), **sampling)
            return values | {"gen": await _generate(model, request, settings)}
        except ModelError as error:
            await check_is_up(model, settings.timeout)
            return values | {"gen": "", "error_message": str(error)}

    stamp = {"gen_model": model.name, "gen_settings": sampling | {"seed": seed}}
    job = RowJob(output, stamp, lambda row: row.key, predict, lambda values: bool(values.get("gen")))
    try:
        return await job.run(rows, chosen, jobs=jobs, force=force, on_progress=on_progress)
    finally:
        await models.aclose()


def _select_rows(rows: Sequence[Row], domains: Sequence[str], limit: int | None) -> list[Row]:
    """Return the rows of these domains, with at most `limit` from each."""
    present = {row.domain for row in rows}
    for name in set(domains) - present:
        raise InputError(f"The data has no row of the domain {name!r}. {suggest(name, present)}")
    counts, chosen = Counter[str](), []
    for row in rows:
        counts[row.domain] += 1
        if (not domains or row.domain in domains) and counts[row.domain] <= (limit or len(rows)):
            chosen.append(row)
    return chosen


async def _generate(model: Model, request: Request, settings: ModelSettings) -> str:
    """Return the model's reply. The prompt is never cut: if the context is too short, `max_tokens` is lowered."""
    with model_deadline(settings.timeout):
        if (context := await model.context_length()) and request.max_tokens >= context:
            request = replace(request, max_tokens=context // 2)
        while True:
            try:
                reply = await model.complete(request)
            except ContextOverflowError:
                if request.max_tokens <= _MIN_REPLY_TOKENS:
                    raise
                request = replace(request, max_tokens=max(request.max_tokens // 2, _MIN_REPLY_TOKENS))
                continue
            if not reply.text:
                raise ModelError(f"the reply was empty (finish_reason {reply.finish_reason!r})")
            return clean_text(reply.text)
    raise ModelError(f"{model.name} gave no answer in {settings.timeout:g} s (see --model-timeout)")
