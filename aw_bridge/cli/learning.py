"""The options of `clone --from-episodes`."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import click

from aw_bridge.cli import options
from aw_bridge.cli.output import warn

if TYPE_CHECKING:
    from aw_bridge.authoring.from_recordings.authored import Authored
    from aw_bridge.authoring.from_recordings.learn import Learnt
    from aw_bridge.authoring.generate.author import Author

_BUDGET = 20

learning_options = options.together(
    click.option("--from-episodes", is_flag=True, help="Learn tables, a program and examples from real episodes."),
    click.option(
        "--episode",
        "ids",
        multiple=True,
        metavar="ID",
        help="Learn from this episode. It can be repeated. [default: all but the newest third]",
    ),
    click.option("--all-episodes", is_flag=True, help="Learn from every real episode, and hold none out for a score."),
    click.option(
        "--records",
        multiple=True,
        type=options.PATH,
        metavar="FILE",
        help="The database as it was at the start: JSON, YAML, CSV, SQL or SQLite, gzipped or not. It can be repeated.",
    ),
    click.option("--author", metavar="MODEL", help="A model that writes the functions that can't be learnt."),
    click.option("--author-url", metavar="URL", help="The author's server."),
    click.option(
        "--budget", type=options.POSITIVE, metavar="N", help=f"The most requests to the author. [default: {_BUDGET}]"
    ),
    click.option("--model-timeout", metavar="SECONDS", help="How long to wait for each of the author's replies."),
)


@dataclass(frozen=True)
class LearningOptions:
    """What the options ask `clone` to learn from."""

    ids: Sequence[str]
    all_episodes: bool
    records: Sequence[Path]
    author: str | None
    author_url: str | None
    budget: int | None
    model_timeout: str | None

    @classmethod
    def taken_from(cls, flags: dict[str, Any], *, from_episodes: bool) -> Self:
        """Remove the learning options from a command's flags, and return them."""
        own = {field.name: flags.pop(field.name) for field in fields(cls)}
        for name in (name for name, value in own.items() if value):
            flag = "--episode" if name == "ids" else f"--{name.replace('_', '-')}"
            if not from_episodes:
                raise click.UsageError(f"{flag} goes with --from-episodes.")
            if name in ("budget", "model_timeout") and not (own["author"] or own["author_url"]):
                raise click.UsageError(f"{flag} goes with --author.")
        if own["ids"] and own["all_episodes"]:
            raise click.UsageError("Give --episode or --all-episodes, not both.")
        return cls(**own)

    @property
    def has_author(self) -> bool:
        return bool(self.author or self.author_url)

    def check(self) -> None:
        """Raise InputError for a bad file of records or a badly named author, before anything is written."""
        import anyio

        from aw_bridge.authoring.from_recordings.dumps import read_dumps
        from aw_bridge.engine.world.state import State

        async def name_author() -> None:
            async with self._author():
                pass

        read_dumps(self.records, State())
        if self.has_author:
            anyio.run(name_author)

    def learn(self, world: Path, store: Path) -> "Learnt":
        import anyio

        from aw_bridge.authoring.from_recordings.learn import learn

        writer = partial(anyio.run, self._write_missing) if self.has_author else None
        return learn(world, store, self.ids, self.records, writer, holds_out=not self.all_episodes)

    async def _write_missing(self, *job: Any) -> "Authored":
        from aw_bridge.authoring.from_recordings.authored import write_missing

        async with self._author() as author:
            return await write_missing(author, self.budget or _BUDGET, warn, *job)

    @asynccontextmanager
    async def _author(self) -> AsyncIterator["Author"]:
        from aw_bridge.authoring.generate.author import Author
        from aw_bridge.models.settings import ModelSettings
        from aw_bridge.wiring.models import model_for
        from aw_bridge.wiring.options import AUTHOR_API_KEY, Options

        in_force = Options.in_force(model_timeout=self.model_timeout)
        async with AsyncExitStack() as stack:
            named = model_for("author", self.author, self.author_url, AUTHOR_API_KEY, ModelSettings(), in_force, stack)
            assert named is not None
            model, settings = named
            # An unusable reply is asked for again with the reason, and within the budget.
            yield Author(model, settings.model_copy(update={"attempts": 1}))
