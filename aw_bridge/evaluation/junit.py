"""Writing JUnit XML."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


class Case(NamedTuple):
    """One test case. It has passed if its `outcome` is None."""

    name: str
    outcome: Literal["failure", "error", "skipped"] | None = None
    message: str = ""
    details: str = ""
    seconds: float | None = None


def mark(command: str) -> str:
    """Return the text that every report of a command has near its start."""
    return f'<testsuite name="aw-bridge {command}"'


def document(command: str, cases: Iterable[Case]) -> str:
    """Return a command's test cases as a JUnit XML document."""
    root, names = Element("testsuites"), Counter[str]()
    suite = SubElement(root, "testsuite", name=f"aw-bridge {command}")
    for case in cases:
        names[case.name] += 1
        number = f" #{names[case.name]}" if names[case.name] > 1 else ""  # viewers merge cases of the same name
        element = SubElement(suite, "testcase", classname=command, name=case.name + number)
        if case.seconds is not None:
            element.set("time", f"{case.seconds:.3f}")
        if case.outcome:
            SubElement(element, case.outcome, message=case.message).text = case.details
        elif case.message:
            SubElement(element, "system-out").text = case.message
    counts = {name: str(len(suite.findall(f"*/{tag}"))) for tag, name in _COUNTED.items()}
    for element in (root, suite):
        element.attrib |= {"tests": str(len(suite)), **counts}
    indent(root)
    text = _NOT_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'
