"""The section of a world file that says what is true at the start: files, records and a SQL database."""

import base64
import re
from functools import cached_property
from itertools import filterfalse
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from aw_bridge.engine.sql.database import Database
from aw_bridge.engine.sql.seed import image_of_script
from aw_bridge.engine.world.clock import time_at
from aw_bridge.engine.world.fields import AbsolutePath, also_allow_text, omitted_if_empty
from aw_bridge.engine.world.table import Table
from aw_bridge.util.section import Section
from aw_bridge.util.values import JSON, digest


class Sql(Section):
    """A SQLite database. A world file gives the path of a script or a database file, and an episode keeps a copy."""

    script: str = ""
    """SQL that fills an empty database."""
    image: str = ""
    """The bytes of a database file in base64, as an alternative to `script`."""
    file: str = "sql"
    """The file name that error messages show."""

    @cached_property
    def foreign_keys(self) -> bool:
        """Whether the script turns foreign keys on. SQLite keeps that setting in the connection, not the database."""
        found = re.findall(r"""(?im)(?:^|;)[ \t]*PRAGMA\s+foreign_keys\s*[=(]\s*['"]?(\w+)""", self.script)
        return bool(found) and found[-1].lower() in ("on", "1", "true", "yes")

    @cached_property
    def _databases(self) -> dict[object, Database]:
        return {}

    def database(self, notes: str) -> Database:
        """Build the initial database. `notes` give the date that the script sees. Raises InputError if it fails."""
        if (start := time_at(0, notes)) not in self._databases:
            image = base64.b64decode(self.image) or image_of_script(self.script, self.file, start)
            self._databases[start] = Database(image)
        return self._databases[start]


class Folder(Section):
    """A real folder, of which the world takes a snapshot each time that it is loaded."""

    path: str
    """The folder's path, relative to the world file."""
    exclude: list[str] = []
    """More files to leave out, as .gitignore patterns."""
    max_files: int = Field(default=5_000, ge=1)
    """The most files that the snapshot may have. Exceeding it is an error."""
    max_bytes: int = Field(default=20_000_000, ge=1)
    """The most bytes of text that the snapshot may have. Exceeding it is an error."""
    max_file_bytes: int = Field(default=1_000_000, ge=1)
    """A file that is larger than this is listed, but its content is left to the model."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


def _also_allow_path_values(schema: JSON) -> None:
    schema["additionalProperties"] = {"anyOf": [schema["additionalProperties"], {"type": "string"}]}


class State(Section):
    """What is true at the start of an episode."""

    notes: str = ""
    """Facts and rules, in plain words."""
    files: dict[str, Annotated[str, BeforeValidator(lambda text: "" if text is None else text)]] = {}
    """File contents by path. A path that ends with a slash is a folder."""
    folders: dict[AbsolutePath, Folder] = Field(default={}, json_schema_extra=_also_allow_path_values)
    """The real folders to copy files from, by their path in the simulated tree."""
    binary: dict[str, Annotated[int, Field(ge=0)]] = {}
    """The sizes of files that are not text, by path."""
    unknown: list[str] = []
    """Files, or folders with a slash at the end, whose content is left to the model."""
    records: JSON = Field(default={}, json_schema_extra=also_allow_text)
    """Tables and any other data, by name. A file's path may be given in place of all of them, or of one table."""
    keys: dict[str, str] = omitted_if_empty({})
    """By table, the field that identifies a row of a list. It is `id` for the tables that are not named here."""
    partial: list[str] = omitted_if_empty([])
    """The tables of which only some rows are known. The model invents the others as they are needed."""
    sql: Sql | None = Field(default=None, json_schema_extra=also_allow_text)
    """The path of a SQL script or a SQLite file. Each episode works on its own copy."""

    @cached_property
    def _indexed(self) -> dict[tuple[str, int, str | None], Table]:
        """A cache of tables, shared with the states that extend this one so that a table is indexed only once."""
        return {}

    @cached_property
    def tables(self) -> dict[str, Table]:
        return {name: self.table(name) for name in self.records}

    def table(self, name: str) -> Table:
        collection, key = self.records[name], self.keys.get(name)
        if (cache_key := (name, id(collection), key)) not in self._indexed:
            self._indexed[cache_key] = Table(name, collection, key)
        return self._indexed[cache_key]

    @property
    def database(self) -> Database | None:
        return self.sql.database(self.notes) if self.sql else None

    @cached_property
    def digest(self) -> str:
        """A short hash of the state, which tells whether a recorded read was learnt with it."""
        return digest(self.model_dump_json(exclude_defaults=True, exclude={"sql": {"file"}}))[:16]

    def extended(self, other: "State") -> "State":
        """Return this state with `other` added. Where both have a file or a table, the one in `other` wins."""
        files, binary = dict(self.files), dict(self.binary)
        for path in (*other.unknown, *other.binary):
            files.pop(path, None)
            binary.pop(path, None)
        # Both are valid already. Checking a large state again for each task would make loading quadratic.
        merged = State.model_construct(
            notes=join_texts(self.notes, other.notes),
            files=files | other.files,
            binary=binary | other.binary,
            unknown=[*filterfalse(other.files.__contains__, self.unknown), *other.unknown],
            records=self.records | other.records,
            keys=self.keys | other.keys,
            partial=list(dict.fromkeys([*self.partial, *other.partial])),
            sql=other.sql or self.sql,
        )
        vars(merged)["_indexed"] = self._indexed
        return merged


def join_texts(*texts: str) -> str:
    return "\n".join(text.rstrip("\n") for text in texts if text)
