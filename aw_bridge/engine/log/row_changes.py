"""The log's records of what a step did to the world's tables and SQL database."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, PlainSerializer

Exactness: TypeAlias = Literal["exact", "consistent", "predicted"]
"""How far something depends on a model: not at all, through a row that the model invented, or as its prediction."""
_EXACTNESS_ORDER = get_args(Exactness)


def least_exact(*values: Exactness) -> Exactness:
    return max(values, key=_EXACTNESS_ORDER.index, default="exact")


class _Logged(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class RowChange(_Logged):
    """One thing that a step did to the records, or to what is known of them.

    Stored episodes depend on what each kind means, so add kinds and alter none.

    - `put`: the call wrote the row. It deleted the row if `row` is None.
    - `discover`: this is how the row was at the start. The model invented it, or a real server showed it.
    - `doubt`: the call may have changed the row. With no key, it may have changed any row of the table.
    - `doubt_new`: the call may have added rows to the table.
    - `learn`: this is how a row that was in doubt is now. With no key, the table's new rows are now known.
    """

    kind: Literal["put", "discover", "doubt", "doubt_new", "learn"]
    table: str | None = None
    """The table's name. None stands for the whole SQL database."""
    key: str | None = None
    row: Any = None
    before: Any = None
    """The row as it was last known."""
    exactness: Exactness = "exact"

    @property
    def is_doubt(self) -> bool:
        return self.kind in ("doubt", "doubt_new")


class Statement(_Logged):
    """A SQL statement that a step ran. Running a step's statements again with its `Moment` gives the same database."""

    query: str
    parameters: list[Any] | dict[str, Any] = []
    failed: bool = False


class Moment(_Logged):
    """The clock time and the random seed that a step's code sees."""

    time: Annotated[datetime, PlainSerializer(datetime.isoformat)]
    seed: int
