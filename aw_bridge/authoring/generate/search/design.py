"""A design: the tables of an invented subject and the sentences that tell their facts, without any row."""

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


def phrase(text: str) -> str:
    """It goes into questions, tables and lists of answers, so it has nothing that separates their parts."""
    if not re.fullmatch(r"[^\W_][\w '\u2019/&().%-]{0,39}", text := " ".join(text.split())):
        raise ValueError(f"{text!r} should be a few plain words, of 40 characters at most")
    return text


def _having(*fields: str) -> AfterValidator:
    def check(text: str) -> str:
        if sorted(re.findall(r"\{[^{}]*\}|[{}\n]", text)) != sorted(fields):
            raise ValueError(f"{text!r} should be one line with {' and '.join(fields)} once, and no other braces")
        return text

    return AfterValidator(check)


Phrase = Annotated[str, AfterValidator(phrase)]


class ColumnDesign(Section):
    label: Phrase
    between: tuple[int, int] | None = None
    choices: list[Phrase] = []
    link: str | None = None
    sentences: list[Annotated[str, _having("{it}", "{value}")]] = []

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
    singular: Phrase
    plural: Phrase
    share: float = Field(default=1, gt=0, le=10**6)
    names: list[Annotated[str, _having("{word}")]] = Field(default=["{word}"], min_length=1)
    columns: list[ColumnDesign] = Field(min_length=2)

    @model_validator(mode="after")
    def _labels_differ(self) -> Self:
        labels = [self.singular, *(column.label for column in self.columns)]
        if len({heading(label) for label in labels}) < len(labels):
            raise ValueError("its labels have to differ from each other, and from `singular`")
        return self


class Design(Section):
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
