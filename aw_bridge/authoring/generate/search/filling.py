"""A design's rows, from a seed."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

from aw_bridge.authoring.generate.search.design import ColumnDesign, Design
from aw_bridge.authoring.generate.search.facts import Column, FactDatabase, FactTable
from aw_bridge.util.errors import InputError
from aw_bridge_plugins.domains.search.corpus import words_of

USUAL_ROWS = (300, 500)
FEWEST_ROWS, MOST_ROWS = 20, 1_000_000
_STARTS = "B Br D Dr F G Gl H J K Kr L M N P Qu R S Sk T Th Tr V Y Z".split()
_VOWELS = "a e i o u ae ei ou".split()
_MIDDLES = "rv lk sk ndr lth rn zm vr ld mr sv rth nv lm rk dv".split()
_ENDINGS = "ath ek orn ix um eth uld ian arn ok ira ova und esh yn ulm ag oth ida urn".split()
"""None is a suffix that the index's stemmer takes off, so no two words fall together."""
_Item = TypeVar("_Item")


def filled(design: Design, rows: int | None, dice: random.Random) -> FactDatabase:
    counts = _counts(design, dice.randint(*USUAL_ROWS) if rows is None else rows)
    words = invented_words(dice, set(words_of(design.model_dump_json())))
    names = {
        table.singular: [pick(dice, table.names).replace("{word}", next(words)) for _ in range(count)]
        for table, count in zip(design.tables, counts, strict=True)
    }
    tables = {}
    for table in design.tables:
        own = names[table.singular]
        cells = [_values(column, own, names, dice) for column in table.columns]
        columns = [Column(column.label, column.sentences, column.link) for column in table.columns]
        by_name = {name: values for name, *values in zip(own, *cells, strict=True)}
        tables[table.singular] = FactTable(table.singular, table.plural, columns, by_name)
    return FactDatabase(design.topic, tables)


def pick(dice: random.Random, items: Sequence[_Item]) -> _Item:
    """Several times as fast as `choice`."""
    return items[int(dice.random() * len(items))]


def invented_words(dice: random.Random, taken: set[str]) -> Iterator[str]:
    """Each is new, so that one word finds one entity. They get longer when the short ones run out."""
    start, syllables = "", 1
    while True:
        start = start or pick(dice, _STARTS)
        middle = "".join(pick(dice, _VOWELS) + pick(dice, _MIDDLES) for _ in range(syllables))
        if (word := start + middle + pick(dice, _ENDINGS)).lower() in taken:
            syllables += 1
            continue
        taken.add(word.lower())
        start, syllables = "", 1
        yield word


def check_rows(rows: int, fewest: int = FEWEST_ROWS) -> None:
    if not fewest <= rows <= MOST_ROWS:
        raise InputError(f"--rows is from {fewest} to {MOST_ROWS:,}, and not {rows:,}.")


def _counts(design: Design, rows: int) -> list[int]:
    check_rows(rows, max(FEWEST_ROWS, 2 * len(design.tables)))
    spare, total = rows - 2 * len(design.tables), sum(table.share for table in design.tables)
    counts = [2 + int(spare * table.share / total) for table in design.tables]
    counts[-1] += rows - sum(counts)
    return counts


def _values(column: ColumnDesign, own: Sequence[str], names: dict[str, list[str]], dice: random.Random) -> list[str]:
    if column.between:
        return [str(dice.randint(*column.between)) for _ in own]
    pool = names[column.link] if column.link else column.choices
    picks = [dice.randrange(len(pool)) for _ in own]
    return [pool[at - (pool[at] == name)] for at, name in zip(picks, own, strict=True)]  # nothing links to itself
