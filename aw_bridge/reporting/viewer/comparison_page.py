"""The page of two episodes side by side."""

from collections.abc import Sequence
from typing import NamedTuple

from aw_bridge.engine.log.model_calls import Output
from aw_bridge.engine.log.steps import Step, Summary, Verdict
from aw_bridge.engine.records.diff import Diff
from aw_bridge.engine.state.step_diffs import step_diffs
from aw_bridge.engine.store.store import Entry
from aw_bridge.reporting.viewer import pairing
from aw_bridge.reporting.viewer.checks import with_demands
from aw_bridge.reporting.viewer.excerpts import excerpt, struck_steps
from aw_bridge.reporting.viewer.links import STEPS, anchor
from aw_bridge.reporting.viewer.site import HtmlPage, Site, has_failed
from aw_bridge.reporting.viewer.timeline import Talk, timeline
from aw_bridge.util.errors import InputError

_CONTEXT_ROWS = 2


class _Side(NamedTuple):
    episode: Summary
    verdicts: list[tuple[Verdict, str]]
    diffs: dict[int, list[Diff]]
    output: Output


def comparison_page(site: Site, episode: str, other: str | None = None) -> HtmlPage:
    """Render an episode beside its control, or beside the episode `other`."""
    entry = site.entry(episode)
    entries = entry, site.entry(other) if other else _control(site, entry)
    steps = [site.store.steps(each.key) for each in entries]
    rows = pairing.rows(*(_events(site, each, own) for each, own in zip(entries, steps, strict=True)))
    marks = _marks(rows)
    struck = {id(step) for own in steps for step in struck_steps(own)}
    struck_rows = [at for at, row in enumerate(rows) if any(id(step) in struck for step in row.steps)]
    shown = excerpt(range(len(rows)), [*marks, *struck_rows], STEPS)
    sides = []
    for side, each in enumerate(entries):
        world = site.world(each)
        numbers = {event.number for at in shown if isinstance(event := rows[at][:2][side], Step)}
        diffs, output = step_diffs(world, steps[side], numbers), site.store.agents.output(each.key)
        sides.append(_Side(each.summary, with_demands(each.summary, world), diffs, output))
    # The rows before anything differs are folded, so that the first difference is in sight.
    same = min([*marks, *struck_rows], default=0) - _CONTEXT_ROWS
    return site.page(
        "comparison",
        f"Episode {episode} beside {other or 'its control'}",
        name=anchor("comparison", episode, other),
        has_control=not other,
        has_one_world=entry.world_hash == entries[1].world_hash,
        sides=sides,
        rows=rows,
        shown=shown,
        folded=same if same > 1 else 0,
        marks=marks,
        struck_rows=struck_rows,
    )


def _control(site: Site, entry: Entry) -> Entry:
    if control := site.control(entry):
        return control
    why = "its run has no other of its task that is free of faults"
    if not site.catalogue.struck(entry.key) and not has_failed(entry.summary):
        why = "no fault struck it, and it did not fail"
    raise InputError(f"Episode {entry.summary.id} has no control: {why}. Name another with ?with=ID.")


def _events(site: Site, entry: Entry, steps: Sequence[Step]) -> list[pairing.Event]:
    events = timeline(steps, [], site.store.dialogue.utterances(entry.key), entry.summary.answer)
    return [event for event in events if not isinstance(event, Talk)]


def _marks(rows: Sequence[pairing.Row]) -> dict[int, str]:
    """Return the headings of the first row that differs and of the first call that does, by the row's index.

    Two conversations often differ in their wording long before anything happens.
    """
    different = [at for at, row in enumerate(rows) if row.difference]
    marks = {at: f"First difference: {rows[at].difference}" for at in different[:1]}
    if (at := next((at for at in different if rows[at].steps), None)) is not None:
        marks.setdefault(at, f"First difference in the calls: {rows[at].difference}")
    return marks
