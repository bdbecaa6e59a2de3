"""A stress report as JUnit XML: a test case for the control, and one for each fault."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aw_bridge.evaluation.stress.report import FaultReport, StressReport

_SUITE = "aw-bridge stress"
MARK = f'<testsuite name="{_SUITE}"'
"""Every report has this near its start."""
_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def junit(report: StressReport) -> str:
    """Return the report as a JUnit XML document."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=_SUITE)
    control = SubElement(suite, "testcase", classname="stress", name="control")
    if report.stopped:
        SubElement(control, "error", message=report.stopped)
    elif failures := report.control.failures:
        message = f"{len(failures)} of {report.control.runs} runs failed with no fault"
        lines = (f"{episode}: {problem}" for episode, problems in failures.items() for problem in problems)
        SubElement(control, "failure", message=message).text = "\n".join(lines)
    names: Counter[str] = Counter()
    for fault in report.faults:
        names[name := f"{fault.kind} on {fault.where}"] += 1
        if names[name] > 1:  # viewers merge cases that have the same name
            name += f" #{names[name]}"
        _add_outcome(SubElement(suite, "testcase", classname="stress", name=name), fault)
    counts = {name: str(len(suite.findall(f"*/{tag}"))) for tag, name in _COUNTED.items()}
    for element in (root, suite):
        element.attrib |= {"tests": str(len(suite)), **counts}
    indent(root)
    text = _NOT_XML.sub(lambda found: found[0].encode("unicode_escape").decode(), tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'


def _add_outcome(case: Element, fault: FaultReport) -> None:
    rates = f"passed {fault.passed} of {fault.runs}, and {fault.control_passed} without it"
    if fault.verdict == "blamed":
        lines = [*fault.problems, *filter(None, [fault.basis]), f"Replay file: {fault.repro}"]
        SubElement(case, "failure", message=rates).text = "\n".join(lines)
    elif fault.verdict == "cleared":
        SubElement(case, "system-out").text = rates
    elif fault.verdict == "unscored":
        SubElement(case, "error", message="each of its runs had a simulator error")
    else:
        SubElement(case, "skipped", message=f"unsure: {rates}" if fault.verdict == "unsure" else "it never showed")
