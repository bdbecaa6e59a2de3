"""The lists of runs and of episodes, a page at a time."""

from collections.abc import Sequence
from typing import NamedTuple, get_args

from aw_bridge.engine.log.steps import Status, Summary
from aw_bridge.engine.store.catalogue import KILLED, Filter
from aw_bridge.reporting.viewer.site import HtmlPage, Site

ROWS = 50
STATUSES = ("passed", "failed", *get_args(Status), KILLED)


class Paging(NamedTuple):
    """The values of `before` that lead to the pages next to this one."""

    is_first: bool = True
    newer: int | None = None
    """None leads to the first page."""
    older: int | None = None
    """None means that this is the last page."""

    @classmethod
    def of(cls, own: Sequence[int], newer: Sequence[int]) -> "Paging":
        """Take up to `ROWS + 1` keys each: from this page's start downwards, and from there upwards."""
        return cls(not newer, newer[ROWS] if newer[ROWS:] else None, own[ROWS - 1] if own[ROWS:] else None)


class Listing(NamedTuple):
    """Some of the episodes that match a filter, each with the kinds of the faults that struck it."""

    matching: Filter
    rows: list[tuple[Summary, list[str]]]
    total: int
    paging: Paging
    statuses: Sequence[str] = STATUSES

    @classmethod
    def page(cls, site: Site, matching: Filter, before: int | None) -> "Listing":
        """List the newest matching episodes whose keys are below `before`."""
        matching = matching._replace(dead_runs=site.dead_runs)
        keys = site.catalogue.episodes(matching, ROWS + 1, before)
        newer = [] if before is None else site.catalogue.newer_episodes(matching, ROWS + 1, before)
        return cls.of(site, matching, keys[:ROWS])._replace(paging=Paging.of(keys, newer))

    @classmethod
    def of(cls, site: Site, matching: Filter, keys: Sequence[int]) -> "Listing":
        """List exactly these episodes."""
        rows = [(site.store.entry(key).summary, site.catalogue.struck(key)) for key in keys]
        return cls(matching, rows, site.catalogue.count(matching), Paging())


def runs_page(site: Site, before: int | None) -> HtmlPage:
    rows = site.catalogue.runs(ROWS + 1, before)
    newer = [] if before is None else site.catalogue.newer_runs(ROWS + 1, before)
    runs = [(run, None if run.command == "train" else site.report(run)) for run in rows[:ROWS]]
    return site.page("runs", "Runs", runs=runs, paging=Paging.of([run.key for run in rows], newer))


def episodes_page(site: Site, matching: Filter, before: int | None) -> HtmlPage:
    return site.page("episodes", "Episodes", listing=Listing.page(site, matching, before))
