"""Designs, which describe the tables of an invented subject and the sentences that state their facts."""

import re
from functools import cache
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from aw_bridge.engine.loading.world_parts import plain, read_document
from aw_bridge.util.documents.base import dotted
from aw_bridge.util.documents.validation import validated
from aw_bridge.util.errors import InputError, suggest
from aw_bridge.util.section import Section
from aw_bridge_plugins.checks.overlap import heading

_BUILT_IN = Path(__file__).with_name("designs")


def check_phrase(text: str) -> str:
    """Validate a label or a value. It goes into questions, tables and answers, so it may not hold their separators."""
    if not re.fullmatch(r"[^\W_][\w '\u2019/&().%-]{0,39}", text := " ".join(text.split())):
        raise ValueError(f"{text!r} should be a few plain words, of 40 characters at most")
    return text


def _template_with(*fields: str) -> AfterValidator:
    """Make a validator for a one-line template that has each of these fields exactly once."""

    def check(text: str) -> str:
        if sorted(re.findall(r"\{[^{}]*\}|[{}\n]", text)) != sorted(fields):
            raise ValueError(f"{text!r} should be one line with {' and '.join(fields)} once, and no other braces")
        return text

    return AfterValidator(check)


Phrase = Annotated[str, AfterValidator(check_phrase)]


class ColumnDesign(Section):
    """A column, whose values are numbers in a range, one of some choices, or links to another table."""

    label: Phrase
    between: tuple[int, int] | None = None
    choices: list[Phrase] = []
    link: str | None = None
    sentences: list[Annotated[str, _template_with("{it}", "{value}")]] = []

    @model_validator(mode="after")
    def _has_values(self) -> Self:
        if sum(map(bool, (self.between, self.choices, self.link))) != 1:
            raise ValueError("a column has one of `between`, `choices` and `link`")
        if self.between and not -(10**12) < self.between[0] < self.between[1] < 10**12:
            raise ValueError("`between` is a whole number and a higher one, of 12 digits at most")
        if self.choices and len({choice.casefold() for choice in self.choices}) < max(len(self.choices), 2):
            raise ValueError("`choices` are two or more that differ")
        return self


class TableDesign(Section):
    """A kind of entity. `share` is the table's relative number of rows."""

    singular: Phrase
    plural: Phrase
    share: float = Field(default=1, gt=0, le=10**6)
    names: list[Annotated[str, _template_with("{word}")]] = Field(default=["{word}"], min_length=1)
    columns: list[ColumnDesign] = Field(min_length=2)

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        labels = [self.singular, *(column.label for column in self.columns)]
        if len({heading(label) for label in labels}) < len(labels):
            raise ValueError("its labels have to differ from each other, and from `singular`")
        return self


class Design(Section):
    """The tables of a subject, without any rows."""

    topic: str = Field(min_length=1)
    made_by: str | None = None
    tables: list[TableDesign] = Field(min_length=1)

    @model_validator(mode="after")
    def _links_hold(self) -> Self:
        names = [table.singular for table in self.tables]
        if any(len({heading(getattr(t, key)) for t in self.tables}) < len(names) for key in ("singular", "plural")):
            raise ValueError("two tables have the same name")
        for link in (column.link for table in self.tables for column in table.columns):
            if link is not None and link not in names:
                raise ValueError(f"no table has the `singular` {link!r}. {suggest(link, names).removesuffix('.')}")
        return self


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


@cache
def built_in(name: str) -> Design:
    return read_design(_BUILT_IN / f"{name}.yaml")


def find_design(given: str) -> Design:
    """Load the built-in design of this name, or else the file at this path."""
    if given in built_in_names():
        return built_in(given)
    if not (path := Path(given)).suffix and not path.exists():
        raise InputError(f"{given} is neither a file nor a built-in design. {suggest(given, built_in_names())}")
    return read_design(path)


def read_design(path: Path) -> Design:
    document = read_document(path)
    return validated(
        Design, plain(document), (), lambda at, why: document.error(at, f"{dotted(at) or 'design'}: {why}")
    )
