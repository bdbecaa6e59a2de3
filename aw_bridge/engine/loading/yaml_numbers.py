"""Deciding whether an unquoted YAML value such as `3.10` in a world's records is text or a number."""

from collections.abc import Iterable, Iterator
from typing import Any

from aw_bridge.engine.loading.world_parts import WorldParts
from aw_bridge.util.documents.base import Location
from aw_bridge.util.documents.decimals import is_plain_number
from aw_bridge.util.documents.yaml_numbers import spelled_in
from aw_bridge.util.values import JSON, as_mapping, members


def keep_as_typed(world: JSON, parts: WorldParts) -> None:
    """Turn such values back into the text that was typed, changing `world` in place.

    `world` holds the values of all its files. An amount such as `price: 9.50` stays a number. Text where a number was
    meant would silently break a sum or a comparison, so this raises InputError for a value whose field holds a number
    elsewhere, or is named by a program.
    """
    owners: dict[Location, JSON] = {(): world}
    owners |= {("tasks", index): as_mapping(task) for index, task in members(world.get("tasks"))}
    tables = list(_tables(owners))
    rules = [owner.get(key) for owner in owners.values() for key in ("checks", "faults")]
    found = [
        (start, records, each)
        for start, records, name in tables
        if parts.is_yaml((*start, name))
        for each in spelled_in({name: records[name]})
        if not is_plain_number(str(each[2]), _names(each[0]))
    ]
    if found:
        servers = [as_mapping(server) for server in as_mapping(world.get("servers")).values()]
        code = "".join(str(as_mapping(server.get("program")).get("source")) for server in servers)
        compared = _numeric_fields(_fields([rules, [server.get("examples") for server in servers]], ""))
        numbers: dict[str | int, set[str]] = {location[0]: set() for _, _, (location, _, _) in found}
        for _, records, name in tables:
            if name in numbers:
                numbers[name] |= _numeric_fields(_table_fields(name, records[name]))
        for start, records, (location, holder, value) in found:
            if reason := _why_a_number(location, numbers[location[0]] | compared, code):
                problem = f'{value} may be a number, since {reason}. Write {value!r} if so, or "{value}" for the text.'
                raise parts.error((*start, *location), problem)
            owner: Any = holder if location[1:] else records
            owner[location[-1]] = str(value)
    _match_texts(rules, (field for _, records, name in tables for field in _table_fields(name, records[name])))


def _tables(owners: dict[Location, JSON]) -> Iterator[tuple[Location, JSON, str]]:
    """Yield the location of each `records` mapping, the mapping, and the name of each table in it.

    A table from a file that several tasks share is yielded once.
    """
    seen: set[tuple[str, int]] = set()
    for start, owner in owners.items():
        for name, table in (records := as_mapping(as_mapping(owner.get("state")).get("records"))).items():
            if (name, id(table)) not in seen:
                seen.add((name, id(table)))
                yield (*start, "state", "records"), records, name


def _names(location: Location) -> list[str]:
    """Return the keys that lead from a row to a value, or the table's name if there are none."""
    return [key for key in location[2:] if isinstance(key, str)] or [str(location[0])]


def _why_a_number(location: Location, numbers: set[str], code: str) -> str | None:
    """Return a reason to think that the value at `location` was meant as a number, or None.

    `location` starts with a table and a row. `numbers` are the fields that hold a number somewhere, and `code` is the
    source of all the programs.
    """
    names = _names(location)
    if names[-1] in numbers:
        return f"{names[-1]!r} is one elsewhere"
    return next((f"a program uses {name!r}" for name in names if f'"{name}"' in code or f"'{name}'" in code), None)


def _match_texts(rules: list[Any], fields: Iterable[tuple[str, Any]]) -> None:
    """Make `fields: {version: 3.10}` in a check or a fault mean the text, if a record has that text in that field."""
    nested = [each for each in spelled_in(rules) if len(each[0]) > 3 and isinstance(each[0][-1], str)]
    names = {location[-1] for location, _, _ in nested}
    texts = {(name, value) for name, value in fields if name in names and isinstance(value, str)} if names else set()
    for location, holder, value in nested:
        if (location[-1], str(value)) in texts:
            holder[location[-1]] = str(value)


def _numeric_fields(fields: Iterable[tuple[str, Any]]) -> set[str]:
    return {name for name, value in fields if type(value) in (int, float)}


def _table_fields(name: str, table: Any) -> Iterator[tuple[str, Any]]:
    return _fields(list(table.values()) if isinstance(table, dict) else table, name)


def _fields(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Yield each scalar at any depth, with the nearest key above it, or with `name` if it has none."""
    if not isinstance(value, dict | list):
        yield name, value
    for key, item in members(value):
        yield from _fields(item, key if isinstance(key, str) else name)
