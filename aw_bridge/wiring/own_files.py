"""Files that a command writes in order to read them again: a JSON record, or a journal that grows line by line."""

from pathlib import Path

from pydantic import BaseModel

from aw_bridge.util.documents.base import Location, dotted
from aw_bridge.util.documents.json_document import JsonDocument
from aw_bridge.util.documents.json_lines import as_line
from aw_bridge.util.documents.text import read_text, write_text
from aw_bridge.util.documents.validation import Parsed, validated
from aw_bridge.util.errors import InputError
from aw_bridge.util.values import JSON, as_mapping


def write_record(path: Path, record: BaseModel) -> None:
    write_text(path, record.model_dump_json(indent=1) + "\n")


def read_record(path: Path, kind: type[Parsed], **reasons: str) -> Parsed:
    """Read and validate a record whose class, `kind`, has a `version` field.

    `reasons` maps a key to the error message to use if that key's value is wrong.
    """
    document = JsonDocument(path, read_text(path))
    version = as_mapping(document.data).get("version")
    if isinstance(version, int) and version > kind.model_fields["version"].default:
        raise InputError(f"{path} can't be read: a newer aw-bridge wrote it. Upgrade aw-bridge.")

    def error_at(location: Location, why: str) -> InputError:
        key = dotted(location)
        return document.error(location, reasons.get(key) or (f"{key}: {why}" if key else why))

    return validated(kind, document.data, (), error_at)


def append_line(path: Path, value: JSON) -> None:
    """Append a value to a JSON Lines file."""
    try:
        with path.open("ab") as file:
            file.write(as_line(value).encode())
    except OSError as error:
        raise InputError(f"{path}: can't write it: {error.strerror}.") from None
