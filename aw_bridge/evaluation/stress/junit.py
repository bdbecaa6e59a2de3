"""A stress report as JUnit test cases: one for the control, and one for each fault."""

from aw_bridge.evaluation.junit import Case
from aw_bridge.evaluation.stress.report import FaultReport, StressReport


def cases(report: StressReport) -> list[Case]:
    return [_control_case(report), *map(_fault_case, report.faults)]


def _control_case(report: StressReport) -> Case:
    control = report.control
    if report.stopped:
        return Case("control", "error", report.stopped)
    if not control.failures:
        return Case("control")
    lines = [f"{episode}: {problem}" for episode, problems in control.failures.items() for problem in problems]
    lines += [f"Replay file: {path}" for path in control.repros.values()]
    message = f"{len(control.failures)} of {control.runs} runs failed with no fault"
    return Case("control", "failure", message, "\n".join(lines))


def _fault_case(fault: FaultReport) -> Case:
    name = f"{fault.kind} on {fault.where}"
    rates = f"passed {fault.passed} of {fault.runs}, and {fault.control_passed} without it"
    details = "\n".join([*fault.problems, *filter(None, [fault.basis]), f"Replay file: {fault.repro}"])
    return {
        "blamed": Case(name, "failure", rates, details),
        "cleared": Case(name, None, rates),
        "unscored": Case(name, "error", "each of its runs had a simulator error"),
        "unsure": Case(name, "skipped", f"unsure: {rates}", details),
        "never_struck": Case(name, "skipped", "it never showed"),
    }[fault.verdict]
