"""Tries a cell's quick checks in one driver process. Their results count only if nothing at all went wrong in it."""

from collections.abc import Callable, Sequence

from pydantic import BaseModel

from tfmatrix.check_specs import GATES
from tfmatrix.checks.context import Context
from tfmatrix.checks.exceptions import as_stop
from tfmatrix.checks.shared_driver import SharedDriver
from tfmatrix.diagnosis.causes import known_errors
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.not_judged import NOT_JUDGED_METRIC
from tfmatrix.results.record import CheckResult


class SharedAttempt(BaseModel):
    """Either a report for each check, or none. Each check is then run alone."""

    reports: dict[str, CheckReport] = {}
    # The failure that ended the attempt, and the checks that had used the driver before it.
    failure: CheckReport | None = None
    before: list[str] = []
    # Whether the failure is all that the check would have reported in a driver of its own.
    is_as_alone: bool = False


def attempt_together(
    owner: Context, names: Sequence[str], attempt: Callable[[str, SharedDriver], CheckReport]
) -> SharedAttempt:
    reports: dict[str, CheckReport] = {}
    with SharedDriver(owner, names) as driver:
        for name in names:
            report = attempt(name, driver)
            if _ends_the_attempt(report.check, driver):
                before = driver.users[:-1]
                # A gate asks nothing of the driver. Subjects that were left out for want of a new one must be tried.
                is_as_alone = set(before) <= set(GATES) and NOT_JUDGED_METRIC not in report.check.metrics
                return _ended_by(report, before, is_as_alone)
            reports[name] = report
        try:
            driver.finish()
        except Exception as error:
            stop, (*before, last) = as_stop(owner.job, error), driver.users
            result = CheckResult(name=last, verdict=stop.verdict, findings=stop.findings)
            return _ended_by(CheckReport(check=result, log=reports[last].log + driver.later_log), before)
    if known_errors(driver.later_log):
        return SharedAttempt()
    for report in map(reports.__getitem__, driver.users):
        if report.check.verdict == "pass":
            report.log += f"{driver.later_log}The shared driver exited with 0 after its last check.\n"
    return SharedAttempt(reports=reports)


def _ends_the_attempt(check: CheckResult, driver: SharedDriver) -> bool:
    if check.name in GATES:
        return check.verdict != "pass" or bool(check.findings)
    # One that never asked for the driver, such as an op that does not compile, would end the same way alone.
    if check.name not in driver.users:
        return False
    # Even a warning ends it: TensorFlow logs many errors once per process, so later checks would lack theirs.
    return bool(check.findings) or (check.name in driver.interrupted and check.verdict != "n/a")


def _ended_by(report: CheckReport, before: list[str], is_as_alone: bool = False) -> SharedAttempt:
    failure = report if report.check.verdict == "fail" else None
    return SharedAttempt(failure=failure, before=before, is_as_alone=is_as_alone)
