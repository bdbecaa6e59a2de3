"""The page of an episode."""

from collections.abc import Collection, Iterator, Sequence

from aw_bridge.engine.log.steps import Step
from aw_bridge.engine.log.utterances import Utterance
from aw_bridge.engine.state.step_diffs import step_diffs
from aw_bridge.reporting.viewer.checks import with_demands
from aw_bridge.reporting.viewer.details import details
from aw_bridge.reporting.viewer.excerpts import excerpt, struck_steps
from aw_bridge.reporting.viewer.links import STEPS
from aw_bridge.reporting.viewer.site import HtmlPage, Site
from aw_bridge.reporting.viewer.timeline import Talk, timeline


def episode_page(site: Site, episode: str, first: int = 1, wanted: Collection[int] = ()) -> HtmlPage:
    """Render an episode. A served page has `STEPS` steps from the one numbered `first`.

    A file has no next page. It shows the steps around the start, the end, the faults and the numbers in `wanted`.
    """
    entry, store = site.entry(episode), site.store
    summary, steps, world = entry.summary, store.steps(entry.key), site.world(entry)
    struck, numbers = struck_steps(steps), range(1, len(steps) + 1)
    page = range(first, first + STEPS) if site.links.is_served else None
    shown = set(page or excerpt(numbers, [*(step.number for step in struck), *wanted], STEPS))
    said = store.dialogue.utterances(entry.key)
    events = list(timeline(steps, store.agents.calls(entry.key), said, summary.answer))
    return site.page(
        "episode",
        f"Episode {episode}",
        episode=summary,
        verdicts=with_demands(summary, world),
        task=world.task(summary.task).prompt if summary.task and not said else None,
        struck=struck,
        struck_count=sum(bool(step.strikes) for step in steps),
        events=list(_around(events, shown, len(steps))) if steps else events,
        details=details(world, steps, shown),
        diffs=step_diffs(world, steps[: max(shown, default=0)], shown),
        page=page,
        output=store.agents.output(entry.key),
        has_control=bool(site.links.to("comparison", episode) and site.control(entry)),
    )


def _around(
    events: Sequence[Talk | Step | Utterance], shown: Collection[int], last: int
) -> Iterator[Talk | Step | Utterance | range]:
    """Yield the steps in `shown` with what led up to each, and the numbers that are left out between two as a range."""
    number, previous = 1, None
    for event in events:
        if (own := min(number, last)) in shown:
            if previous and own > previous + 1:
                yield range(previous + 1, own)
            previous = own
            yield event
        number += isinstance(event, Step)
