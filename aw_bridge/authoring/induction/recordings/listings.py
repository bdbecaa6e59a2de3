"""Deciding whether a table is whole, and which calls list all of it."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

from aw_bridge.authoring.induction.names import is_scalar, names_an_id, trailing_number
from aw_bridge.authoring.induction.recordings.calls import RecordedCall
from aw_bridge.authoring.induction.recordings.earlier import EarlierWrites
from aw_bridge.authoring.induction.recordings.links import Link
from aw_bridge.authoring.induction.recordings.tables import LearntTable
from aw_bridge.authoring.induction.recordings.views import View
from aw_bridge.util.values import as_mapping

Listings: TypeAlias = dict[RecordedCall, list[str]]
"""The keys that each call lists."""
_PAGING = re.compile(
    r"limit|offset|skip|(per_?)?page(_?(size|num|number))?|max(_?(results|items|count|rows))?"
    r"|order(_?by)?|sort(_?(by|order|direction))?",
    re.IGNORECASE,
)
_PAGE_SIZES = {5, 10, 15, 20, 25, 30, 50, 100, 200, 500, 1000}
_ROUND_NUMBER, _SHORT_RUN = 50, 8


def listings_of(link: Link, earlier: EarlierWrites) -> Listings:
    """Return the keys that a view lists in the calls before any write."""
    calls = earlier.untouched(link.view.shown) if link.view.is_list else ()
    return {call: [link.key(call, item) or "" for item in link.view.shown[call]] for call in calls}


def sizes_shown(view: View, listings: Listings) -> set[int]:
    """Return the numbers of rows that some listings say their table has."""
    sizes = [_count(call, view, keys) for call, keys in listings.items() if not _is_filtered(call)]
    return {size for size in (*sizes, _size_by_parts(view, listings)) if size is not None}


def make_whole(table: LearntTable, listings: Listings) -> None:
    """Mark a table as whole, and order its rows by their numbers or else as its longest listing has them."""
    keys = table.present_keys()
    is_numbered = all(key[-1:].isdigit() for key in keys) and table.key_field is not None
    order = sorted(keys, key=natural_order) if is_numbered else [*max(listings.values(), key=len), *keys]
    table.rows, table.is_whole = {key: table.rows[key] for key in order}, True


def note_full_listings(link: Link, listings: Listings) -> None:
    """Note on a link to a whole table which calls list every row, or every row that has a certain parent."""
    present = set(link.table.present_keys())
    link.complete = {
        call.identity for call, keys in listings.items() if set(keys) == present and not _is_filtered(call)
    }
    link.parent = _parent(link, listings)


def has_every_number(table: LearntTable, last: int) -> bool:
    """Whether a table's keys are known from a round first number, such as 1 or 1001, up to the last one handed out."""
    numbers = set(map(trailing_number, table.rows)) - {None}
    first = min((number for number in map(trailing_number, table.index.keys) if number is not None), default=0)
    is_round = first == 1 or (first % _ROUND_NUMBER in (0, 1) and last - first > _SHORT_RUN)
    return is_round and last - first < len(numbers) and numbers.issuperset(range(first, last + 1))


def natural_order(key: str) -> list[Any]:
    """Return a sort key that puts `T-9` before `T-10`."""
    return [(0, int(part), "") if part.isdecimal() else (1, 0, part) for part in re.split(r"(\d{1,15})", key)]


def _parent(link: Link, listings: Listings) -> tuple[str, str] | None:
    """Return the argument and the field by which a view lists a table's rows, if it has no other filter or limit."""
    has_other_arguments = any(len(call.arguments) > 1 for call in link.view.calls)
    if link.key_argument or has_other_arguments or sum(map(bool, listings.values())) < 2:
        return None
    index = link.table.index
    for argument, name in product(link.view.arguments, filter(names_an_id, link.table.fields)):
        if all(
            {index.keys[at] for at in index.where(name, call.arguments[argument])} == set(keys)
            for call, keys in listings.items()
        ):
            return argument, name
    return None


def _is_filtered(call: RecordedCall) -> bool:
    return any(_is_filter(name, value) for name, value in call.arguments.items())


def _is_filter(name: str, value: Any) -> bool:
    """Whether an argument narrows a list. A page's size or number does not, nor does a way of asking for everything."""
    if _PAGING.fullmatch(name) or value in ("all", "", "*"):
        return False
    return value is not True if "include" in name.lower() else value is not False


def _count(call: RecordedCall, view: View, keys: Sequence[str]) -> int | None:
    """Return the number of rows that match a call, or None if its list may be cut short."""
    if (total := view.total(call)) is not None and total > len(keys):
        return total
    numbers = [value for value in call.arguments.values() if type(value) is int]
    is_longest = all(len(items) <= len(keys) for items in view.shown.values())
    may_be_cut = len(keys) in numbers or (len(keys) in _PAGE_SIZES and is_longest and total is None)
    return None if may_be_cut else len(keys)


def _size_by_parts(view: View, listings: Listings) -> int | None:
    """Add up the rows that were listed for each value of a filter, if the schema says that those are all its values."""
    for name, schema in as_mapping(view.calls[0].tool.input_schema.get("properties")).items():
        variants = (schema, *as_mapping(schema).get("anyOf", ()))
        choices = [choice for variant in variants for choice in as_mapping(variant).get("enum", ())]
        counts = {
            call.arguments[name]: _count(call, view, keys)
            for call, keys in listings.items()
            if list(call.arguments) == [name] and is_scalar(call.arguments[name])
        }
        if choices and all(is_scalar(choice) and counts.get(choice) is not None for choice in choices):
            return sum(counts[choice] or 0 for choice in choices)
    return None
