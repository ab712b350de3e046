"""The answer to "can I ship?", and the problems and changes behind it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from tfmatrix.report.grid import count_verdicts, deciding_check, plural
from tfmatrix.results.compare import Change, Comparison
from tfmatrix.results.record import Finding, Record, Run, Verdict
from tfmatrix.results.verdicts import WORST_FIRST, exit_code

# The lists of a Comparison, each with the verdict whose look it takes and its name.
KINDS_OF_CHANGE = {
    "regressions": ("fail", "broke"),
    "slowdowns": ("known", "slower"),
    "lost_coverage": ("untested", "no longer tested"),
    "changed_causes": ("known", "fails differently"),
    "flaky": ("known", "flaky"),
    "fixes": ("pass", "fixed"),
}


class Headline(NamedTuple):
    # The verdict whose colour and sign it takes.
    look: Verdict
    title: str
    detail: str


@dataclass
class Problem:
    """The cells that share a cause."""

    verdict: Verdict
    cause: str
    # The first check to show it, by cell.
    cells: dict[str, str] = field(default_factory=dict)
    # One finding for each distinct message.
    findings: dict[str, Finding] = field(default_factory=dict)
    faults: set[str] = field(default_factory=set)


class ChangeGroup(NamedTuple):
    look: str
    name: str
    checks: list[str]
    causes: tuple[str, ...]
    # The first change of each cell.
    changes: list[Change]


def limits_of(run: Run) -> list[str]:
    """Why the run's passes cover less than its matrix."""
    limits = [] if run.complete else ["This run was interrupted or lacks a shard. What it did not reach is untested."]
    if run.only_checks:
        limits.append(f"Only {', '.join(run.only_checks)} and the checks before them were run. A pass covers no more.")
    if run.planned:
        limits.append("This is one machine's share of a run. Merge the shares with `tfmatrix report`.")
    return limits


def headline(record: Record, comparison: Comparison | None = None) -> Headline:
    counts, code = count_verdicts(record.cells), exit_code(record)
    cells, passed, untested = plural(len(record.cells), "cell"), counts.get("pass", 0), counts.get("untested", 0)
    rest = "".join(f", {count:,} {verdict}" for verdict, count in counts.items() if verdict not in ("pass", "fail"))
    if code == 1 or "fail" in counts:
        return Headline("fail", "Do not ship", f"{counts.get('fail', 0):,} of {cells} failed; {passed:,} passed{rest}.")
    detail = f"{passed:,} of {cells} passed{rest}."
    if code == 3 or not passed:
        return Headline("untested", "Not proven", f"Nothing new failed, but this run is inconclusive: {detail}")
    if limits_of(record.run):
        return Headline("untested", "Partly checked", detail)
    if comparison and (comparison.regressions or comparison.slowdowns or comparison.lost_coverage):
        return Headline("known", "Worse than before", detail)
    if flaky := sum(cell.flaky for cell in record.cells):
        return Headline("known", "Passed, but flaky", f"{detail} {plural(flaky, 'cell')} flipped on a second attempt.")
    if "known" in counts:
        return Headline("known", "Ready, with known failures", detail)
    return Headline("pass", "Ready, where tested" if untested else "Ready to ship", detail)


def problems_by_cause(record: Record) -> list[Problem]:
    problems: dict[tuple[Verdict, str], Problem] = {}
    for cell in record.cells:
        for check in cell.checks:
            for each in check.errors if check.verdict in ("fail", "error", "known") else ():
                problem = problems.setdefault((check.verdict, each.cause), Problem(check.verdict, each.cause))
                problem.cells.setdefault(cell.id, check.name)
                problem.findings.setdefault(each.message, each)
                problem.faults.add(each.fault)
    return sorted(problems.values(), key=lambda each: (WORST_FIRST.index(each.verdict), -len(each.cells)))


def untested_by_reason(record: Record) -> dict[str, list[str]]:
    reasons = defaultdict(list)
    for cell in record.cells:
        if cell.verdict == "untested":
            check = deciding_check(cell)
            reasons[(check and check.reason) or cell.reason or "no reason was recorded"].append(cell.id)
    return dict(sorted(reasons.items(), key=lambda each: -len(each[1])))


def group_changes(comparison: Comparison) -> list[ChangeGroup]:
    groups = []
    for kind, (look, name) in KINDS_OF_CHANGE.items():
        by_causes: dict[tuple[str, ...], list[Change]] = defaultdict(list)
        for change in getattr(comparison, kind):
            by_causes[tuple(change.old_causes if kind == "fixes" else change.new_causes)].append(change)
        for causes, changes in sorted(by_causes.items(), key=lambda each: -len(each[1])):
            first: dict[str, Change] = {}
            for change in changes:
                first.setdefault(change.cell, change)
            checks = list(dict.fromkeys(change.check for change in changes))
            groups.append(ChangeGroup(look, name, checks, causes, list(first.values())))
    return groups
