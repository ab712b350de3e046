"""Writes Allure results by replaying the record through pytest, and JUnit XML beside them.

Not during the sweep: a dead worker's checks would be missing there, and these must agree with the record.
"""

from pathlib import Path
from typing import Any

import allure
import allure_commons
import pytest

from tfmatrix.report.allure_details import describe
from tfmatrix.report.junit import JUNIT_FILE, junit_xml
from tfmatrix.report.output import write_file
from tfmatrix.results.files import file_within
from tfmatrix.results.record import CellResult, CheckResult, Record
from tfmatrix.sweep.engine import run_pytest

ALLURE_FOLDER = "allure-results"
# Each of these spends time on every item, or keeps something of it.
UNUSED_PLUGINS = ("logging", "warnings", "skipping", "tmpdir", "unittest", "unraisableexception", "threadexception")


class HostError(Exception):
    """Allure shows any exception but a failed assertion as broken."""


class ReplayedCheck(pytest.Item):
    def __init__(self, *, cell: CellResult, check: CheckResult, log: Path | None, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.cell, self.check, self.log = cell, check, log

    def runtest(self) -> None:
        if self.log:
            allure.attach.file(self.log, "log", allure.attachment_type.TEXT)
        if self.check.findings:
            allure.attach(self.check.model_dump_json(indent=1), "result", allure.attachment_type.JSON)
        match self.check.verdict:
            case "fail":
                raise AssertionError
            case "error":
                raise HostError
            case "known" | "untested" | "n/a":
                pytest.skip()

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> str:
        return str(excinfo.value)


class Replay:
    """The plugin for pytest. It makes each item as it runs it, so memory does not grow with the record."""

    def __init__(self, record: Record, out: Path) -> None:
        self.record, self.out = record, out
        self.current: ReplayedCheck | None = None
        self.write_error: OSError | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> bool:
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        # It keeps every report.
        session.config.pluginmanager.unregister(name="terminalreporter")
        try:
            for cell in self.record.cells:
                for check in cell.checks:
                    self._replay(session, cell, check)
        except OSError as error:
            self.write_error = error
        return True

    def _replay(self, session: pytest.Session, cell: CellResult, check: CheckResult) -> None:
        log = file_within(self.out, check.log)
        self.current = ReplayedCheck.from_parent(session, name=check.name, cell=cell, check=check, log=log)
        session.config.hook.pytest_runtest_protocol(item=self.current, nextitem=None)
        # pytest took it for the check's own, but a full disk here says nothing about the check.
        if self.write_error:
            raise self.write_error

    def pytest_exception_interact(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and isinstance(call.excinfo.value, OSError):
            self.write_error = call.excinfo.value


class AllureDetails:
    def __init__(self, replay: Replay) -> None:
        self.replay = replay

    @allure_commons.hookimpl(tryfirst=True)  # type: ignore[untyped-decorator]
    def report_result(self, result: Any) -> None:
        if item := self.replay.current:
            describe(result, self.replay.record.run, item.cell, item.check)


def write_allure_and_junit(record: Record, out: Path, scratch: Path) -> list[Path]:
    """What was written: the JUnit file, and the folder whose many files Allure's patterns name."""
    junit = write_file(out / JUNIT_FILE, junit_xml(record))
    (file := scratch / "tfmatrix").touch()
    replay = Replay(record, out)
    arguments = ["-p", "allure_pytest.plugin", f"--alluredir={out / ALLURE_FOLDER}", "--allure-no-capture"]
    arguments += [f"-pno:{name}" for name in UNUSED_PLUGINS]
    allure_commons.plugin_manager.register(details := AllureDetails(replay))
    try:
        code, printed = run_pytest(file, arguments, [replay])
    finally:
        allure_commons.plugin_manager.unregister(details)
    if replay.write_error:
        raise replay.write_error
    if code == pytest.ExitCode.INTERRUPTED:
        raise KeyboardInterrupt
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise RuntimeError(f"pytest could not write the Allure results:\n{printed}")
    return [junit, out / ALLURE_FOLDER]
