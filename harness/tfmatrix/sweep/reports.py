"""The controller's pytest plugin that takes each check's result out of the workers' reports."""

from collections.abc import Callable

import pytest

from tfmatrix.diagnosis.causes import finding, last_lines
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CheckResult
from tfmatrix.sweep.plugin import OUTCOME_PROPERTY, SEPARATOR

# It is given the cell's id and the result.
Accept = Callable[[str, CheckReport], None]


class ReportListener:
    def __init__(self, accept: Accept) -> None:
        self._accept = accept

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        cell_id, name = report.nodeid.split(SEPARATOR)
        sent = dict(report.user_properties).get(OUTCOME_PROPERTY)
        if report.when == "call" and isinstance(sent, str):
            self._accept(cell_id, CheckReport.model_validate_json(sent))
        elif report.failed:
            log = report.longreprtext
            died = finding("harness-error", "the worker running this check died", last_lines(log))
            self._accept(cell_id, CheckReport(check=CheckResult(name=name, verdict="error", findings=[died]), log=log))
