"""Reading the query of a page's URL. A value that makes no sense is answered with status 400."""

import math
from collections.abc import Mapping
from decimal import Decimal

from starlette.exceptions import HTTPException

from aw_bridge.engine.store.catalogue import Filter
from aw_bridge.reporting.viewer.listing import STATUSES
from aw_bridge.util.errors import suggest

_LARGEST = 2**62
_SHOWN_DECIMALS, _MAX_DECIMALS = 2, 12


def episode_filter(query: Mapping[str, str], run: str | None) -> Filter:
    """Return the conditions that the filter boxes of a list stand for."""
    if (status := query.get("status") or None) not in (None, *STATUSES):
        raise HTTPException(400, f"There is no status {status!r}. {suggest(str(status), STATUSES)}")
    passed = {"passed": True, "failed": False}.get(status or "")
    return Filter(
        run or None,
        task=query.get("task") or None,
        status=status if passed is None else None,
        passed=passed,
        min_reward=_reward_bound(query, "min_reward", -1),
        max_reward=_reward_bound(query, "max_reward", 1),
        fault=query.get("fault") or None,
    )


def integer(query: Mapping[str, str], name: str) -> int | None:
    return None if (number := _number(query, name)) is None else int(number)


def _reward_bound(query: Mapping[str, str], name: str, direction: int) -> float | None:
    """Widen a bound to the rewards that round to it, so that 0.67 finds the 2/3 that a list shows as 0.67."""
    if (number := _number(query, name)) is None:
        return None
    decimals = min(max(-int(Decimal(repr(number)).as_tuple().exponent), _SHOWN_DECIMALS), _MAX_DECIMALS)
    return number + direction * 0.500001 * 10.0**-decimals


def _number(query: Mapping[str, str], name: str) -> float | None:
    if not (text := query.get(name)):
        return None
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number <= _LARGEST:
        raise HTTPException(400, f"`{name}` is a number of 0 or more, not {text!r}.")
    return number
