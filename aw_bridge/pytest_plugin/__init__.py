"""The pytest plugin. pytest loads it for every project, so it imports nothing heavy until a test needs that."""

from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from aw_bridge.evaluation.replay.conventions import SUFFIX
from aw_bridge.pytest_plugin.replays import AGENT, OPTIONS, ReplayFile
from aw_bridge.util.errors import BridgeError

if TYPE_CHECKING:
    from aw_bridge.pytest_plugin.served import ServedEpisode

_WORLD_OPTION = "aw_bridge_world"
_SERVED = pytest.StashKey["ServedEpisode"]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(_WORLD_OPTION, "The world of the aw_episode fixture, unless a test's marker names another.")
    parser.addini(AGENT, "The command of the agent that *.replay.json files are replayed with.", type="args")
    parser.addini(OPTIONS, "Further options of `aw-bridge replay`, such as --world world.yaml.", type="args")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "aw_bridge(world, task, faults, seed, model, ...): what the aw_episode fixture starts."
    )


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> ReplayFile | None:
    return ReplayFile.from_parent(parent, path=file_path) if file_path.name.endswith(SUFFIX) else None


@pytest.fixture
def aw_episode(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator["ServedEpisode"]:
    """A new episode, whose servers are on loopback for as long as the test lasts."""
    from aw_bridge.pytest_plugin.served import served

    given: dict[str, Any] = {}
    for marker in reversed(list(request.node.iter_markers("aw_bridge"))):
        given |= dict(zip(("world", "task"), marker.args, strict=False)) | dict(marker.kwargs)
    folder = request.path.parent if "world" in given else request.config.rootpath
    world = given.pop("world", request.config.getini(_WORLD_OPTION))
    if not world:
        pytest.fail(
            f'aw_episode needs a world: @pytest.mark.aw_bridge("world.yaml"), or {_WORLD_OPTION} in the ini file.',
            False,
        )
    if isinstance(world, str | Path):
        world = next((each / world for each in (folder, request.config.rootpath) if (each / world).is_file()), world)
    try:
        with served(world, tmp_path_factory.mktemp("aw-bridge"), **given) as episode:
            request.node.stash[_SERVED] = episode
            yield episode
    except BridgeError as error:
        raise pytest.fail.Exception(f"aw-bridge: {error}", pytrace=False) from None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when == "call" and _SERVED in item.stash:
        report.sections.append(("aw-bridge episode", item.stash[_SERVED].describe()))
    return report
