"""What a step did to the records, in the form that the log keeps."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias, get_args

from pydantic import BaseModel, ConfigDict, PlainSerializer

Exactness: TypeAlias = Literal["exact", "consistent", "predicted"]
"""How much a model had to do with something: nothing, it invented a row that was used, or it guessed."""
_ORDER = get_args(Exactness)


def least_exact(*values: Exactness) -> Exactness:
    return max(values, key=_ORDER.index, default="exact")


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
    """None stands for the whole SQL database."""
    key: str | None = None
    row: Any = None
    before: Any = None
    """The row as it was last known."""
    exactness: Exactness = "exact"


class Statement(_Logged):
    """SQL that a step ran. Running a step's statements again, at its moment, gives the same database."""

    query: str
    parameters: list[Any] | dict[str, Any] = []
    failed: bool = False


class Moment(_Logged):
    """The clock and the random numbers that a step's code sees."""

    time: Annotated[datetime, PlainSerializer(datetime.isoformat)]
    seed: int
