"""Inventing the rows of a design from a seed."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from aw_bridge.authoring.generate.search.design import ColumnDesign, Design
from aw_bridge.authoring.generate.search.facts import Column, FactDatabase, FactTable
from aw_bridge.util.errors import InputError
from aw_bridge_plugins.domains.search.corpus import words_of

USUAL_ROWS = (300, 500)
MIN_ROWS, MAX_ROWS = 20, 1_000_000
_STARTS = "B Br D Dr F G Gl H J K Kr L M N P Qu R S Sk T Th Tr V Y Z".split()
_VOWELS = "a e i o u ae ei ou".split()
_MIDDLES = "rv lk sk ndr lth rn zm vr ld mr sv rth nv lm rk dv".split()
_ENDINGS = "ath ek orn ix um eth uld ian arn ok ira ova und esh yn ulm ag oth ida urn".split()
"""Word endings. The index's stemmer removes none of them, so no two invented words get the same stem."""
_Item = TypeVar("_Item")


def invent_database(design: Design, rows: int | None, rng: random.Random) -> FactDatabase:
    """Invent a database for a design. If `rows` is None, its size is random."""
    counts = _row_counts(design, rng.randint(*USUAL_ROWS) if rows is None else rows)
    words = invented_words(rng, set(words_of(design.model_dump_json())))
    names = {
        table.singular: [pick(rng, table.names).replace("{word}", next(words)) for _ in range(count)]
        for table, count in zip(design.tables, counts, strict=True)
    }
    tables = {}
    for table in design.tables:
        row_names = names[table.singular]
        cells = [_column_values(column, row_names, names, rng) for column in table.columns]
        columns = [Column(column.label, column.sentences, column.link) for column in table.columns]
        by_name = {name: values for name, *values in zip(row_names, *cells, strict=True)}
        tables[table.singular] = FactTable(table.singular, table.plural, columns, by_name)
    return FactDatabase(design.topic, tables)


def pick(rng: random.Random, items: Sequence[_Item]) -> _Item:
    """Pick a random item, several times as fast as `Random.choice`."""
    return items[int(rng.random() * len(items))]


def invented_words(rng: random.Random, taken: set[str]) -> Iterator[str]:
    """Yield words that are all new, so that one word finds one entity. They get longer when short ones run out."""
    start, syllables = "", 1
    while True:
        start = start or pick(rng, _STARTS)
        middle = "".join(pick(rng, _VOWELS) + pick(rng, _MIDDLES) for _ in range(syllables))
        if (word := start + middle + pick(rng, _ENDINGS)).lower() in taken:
            syllables += 1
            continue
        taken.add(word.lower())
        start, syllables = "", 1
        yield word


def check_rows(rows: int, fewest: int = MIN_ROWS) -> None:
    if not fewest <= rows <= MAX_ROWS:
        raise InputError(f"--rows is from {fewest} to {MAX_ROWS:,}, and not {rows:,}.")


def _row_counts(design: Design, rows: int) -> list[int]:
    """Divide the rows among the tables by their shares, with at least two for each."""
    check_rows(rows, max(MIN_ROWS, 2 * len(design.tables)))
    spare, total = rows - 2 * len(design.tables), sum(table.share for table in design.tables)
    counts = [2 + int(spare * table.share / total) for table in design.tables]
    counts[-1] += rows - sum(counts)
    return counts


def _column_values(
    column: ColumnDesign, rows: Sequence[str], names: dict[str, list[str]], rng: random.Random
) -> list[str]:
    if column.between:
        return [str(rng.randint(*column.between)) for _ in rows]
    pool = names[column.link] if column.link else column.choices
    picks = [rng.randrange(len(pool)) for _ in rows]
    return [pool[at - (pool[at] == name)] for at, name in zip(picks, rows, strict=True)]  # nothing links to itself
