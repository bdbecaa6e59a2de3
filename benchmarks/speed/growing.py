"""Storage, export, listing and resuming, as a store and as an episode grow tenfold twice.

Every step is made by a call. Each measure but the storage is taken in a new process, after its imports.
Times are CPU time.
"""

import json
import multiprocessing
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import anyio
import shop
from processes import peak_megabytes

import aw_bridge
from aw_bridge.reporting.export.exporting import export
from aw_bridge.wiring.archive import Archive

STEPS_IN_STORE, STEPS_IN_EPISODE = (10_000, 100_000, 1_000_000), (100, 1_000, 10_000)
_ORDER = json.dumps({"id": "B7", "status": "delivered", "items": ["spade", "rake"], "total": 99.5})


class _Instant(aw_bridge.Model):
    name = "scripted"

    async def complete(self, request: aw_bridge.Request) -> aw_bridge.Reply:
        return aw_bridge.Reply(f"<predicted_observation>\n{_ORDER}\n</predicted_observation>")

    async def context_length(self) -> int:
        return 32_768


async def _fill(store: Path, numbers: range, calls: int) -> None:
    async with aw_bridge.open_world(shop.world(), model=_Instant(), store=store) as world:
        for number in numbers:
            episode = await world.start("shop", episode_id=str(number), seed=number)
            for call in shop.calls(number, calls):
                await episode.call("shop", *call)
            if number:
                await episode.finish("Done.")


async def _resume(store: Path) -> float:
    """Up to the reply to its next call."""
    async with aw_bridge.open_world(shop.world(), model=_Instant(), store=store) as world:
        started = time.process_time()
        await (await world.resume("0")).call("shop", "get_order", {"id": "B7"})
        return time.process_time() - started


def _list(store: Path) -> float:
    """The page that `episodes list` shows."""
    started = time.process_time()
    with Archive(store) as archive:
        list(archive.summaries(last=100))
    return time.process_time() - started


def _lookups(store: Path) -> tuple[float, float]:
    return median(_list(store) for _ in range(9)), median(anyio.run(_resume, store) for _ in range(9))


def _export(store: Path) -> tuple[float, float]:
    started = time.process_time()
    everything = {"ids": (), "min_reward": None, "max_reward": None}
    export("atif", Path("rows.jsonl"), store, world=None, force=True, max_length=None, **everything)
    return time.process_time() - started, peak_megabytes()


def _apart(measure: Callable[[Path], tuple[float, float]], store: Path) -> tuple[float, float]:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(measure, [store])


def _say(label: str, store: Path) -> None:
    megabytes, (seconds, peak), (listing, resuming) = (
        store.stat().st_size / 1e6,
        _apart(_export, store),
        _apart(_lookups, store),
    )
    print(
        f"  {label}: {megabytes:,.1f} MB; export {seconds:.2f} s in {peak:.0f} MB; "
        f"list {listing * 1000:.1f} ms; resume {resuming * 1000:.1f} ms"
    )


def growth() -> None:
    for steps in STEPS_IN_EPISODE:
        anyio.run(_fill, store := Path(f"{steps}.db"), range(2), steps)
        _say(f"two episodes of {steps:,} steps", store)
    store, made = Path("episodes.db"), 0
    for steps in STEPS_IN_STORE:
        anyio.run(_fill, store, range(made, made := -(-steps // shop.CALLS)), shop.CALLS)
        _say(f"{made:,} episodes of {shop.CALLS} steps", store)
    print("goal: storage and export time grow linearly, and the others stay flat")
