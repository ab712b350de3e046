"""JUnit XML, written a check at a time: pytest's own writer holds every case in memory."""

from collections import Counter
from collections.abc import Iterator
from xml.sax.saxutils import escape, quoteattr

from tfmatrix.report.escaping import printable
from tfmatrix.report.grid import cause_of, explanation, outcome_line
from tfmatrix.report.output import MARK
from tfmatrix.results.record import CheckResult, Record

JUNIT_FILE = "junit.xml"
ELEMENTS = {"fail": "failure", "error": "error", "known": "skipped", "untested": "skipped", "n/a": "skipped"}


def junit_xml(record: Record) -> Iterator[str]:
    counts = Counter(ELEMENTS.get(check.verdict) for cell in record.cells for check in cell.checks)
    totals = _attributes(
        name="tfmatrix",
        tests=counts.total(),
        failures=counts["failure"],
        errors=counts["error"],
        skipped=counts["skipped"],
        time=f"{record.run.seconds:.3f}",
        timestamp=record.run.started,
    )
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<!-- {MARK} -->\n<testsuites name="tfmatrix">\n'
    yield f"<testsuite {totals}>\n"
    for cell in record.cells:
        for check in cell.checks:
            case = _attributes(classname=f"tfmatrix.{cell.id}", name=check.name, time=f"{check.seconds:.3f}")
            yield f"<testcase {case}>{_outcome(check)}</testcase>\n"
    yield "</testsuite>\n</testsuites>\n"


def _outcome(check: CheckResult) -> str:
    if not (element := ELEMENTS.get(check.verdict)):
        return ""
    attributes = _attributes(type=cause_of(check) or check.verdict, message=outcome_line(check))
    return f"<{element} {attributes}>{escape(printable(explanation(check)))}</{element}>"


def _attributes(**values: object) -> str:
    return " ".join(f"{name}={quoteattr(printable(str(value)))}" for name, value in values.items())
