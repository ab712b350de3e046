"""Keeps the record in the controller, and saves it as checks end."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tfmatrix.diagnosis.blame import assign_faults
from tfmatrix.matrix.cells import Cell
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.files import write_record
from tfmatrix.results.fingerprint import had_same_inputs
from tfmatrix.results.record import RESULTS_FILE, TESTED, CellResult, CheckResult, Record, log_path
from tfmatrix.results.verdicts import derive_verdict, is_finished
from tfmatrix.sweep.known import apply_known_failures
from tfmatrix.sweep.plan import NOT_REACHED
from tfmatrix.system.files import write_atomically

# Within the output folder. Logs wait here until the run's reports replace the last run's, whose logs have their names.
UNPUBLISHED = ".tfmatrix/run"
# A save is followed by this many times its duration without one, so saving never takes more than a small share.
PAUSE_FACTOR = 20


class Recorder:
    def __init__(self, record: Record, out: Path, on_result: Callable[[CellResult, CheckResult], None]) -> None:
        self.record, self._out, self._on_result = record, out, on_result
        self.results = {cell.id: cell for cell in record.cells}
        self._plan: dict[str, Cell] = {}
        # The results that are being repeated, by cell and check.
        self._earlier: dict[str, dict[str, CheckResult]] = {}
        self._start = time.monotonic() - record.run.seconds
        self._lock = threading.RLock()
        self._next_save = 0.0
        self._timer: threading.Timer | None = None
        self._write_error: OSError | None = None

    def expect(self, cells: Sequence[Cell]) -> None:
        self._plan = {cell.id: cell for cell in cells}

    def repeat(self, cell: CellResult) -> None:
        """Mark the cell's checks as still to do. Its failures stay until replaced, so an interruption hides none."""
        self._earlier[cell.id] = {check.name: check for check in cell.checks if check.verdict in TESTED}
        cell.checks = [check if check.verdict in ("fail", "error") else _unfinished(check) for check in cell.checks]

    def discard(self, cell: CellResult, checks: Collection[str]) -> None:
        """Forget the results of these checks, which belong to inputs that have changed."""
        cell.checks = [_unfinished(check) if check.name in checks else check for check in cell.checks]
        if all(check.name in checks for check in cell.checks):
            cell.libtensorflow, cell.device, cell.inputs, cell.repairs, cell.outputs = None, None, {}, [], []
        cell.flaky = any(check.flipped_from for check in cell.checks)

    def accept(self, cell_id: str, reported: CheckReport) -> None:
        cell, check = self.results[cell_id], reported.check
        apply_known_failures(check, self._plan[cell_id].known_failures)
        position = [each.name for each in cell.checks].index(check.name)
        check.reproduce, check.log = cell.checks[position].reproduce, f"{UNPUBLISHED}/{log_path(cell_id, check.name)}"
        write_atomically(self._out / check.log, _log_text(cell, check, reported.log))
        with self._lock:
            self._notice_flip(cell, check)
            cell.checks[position] = check
            cell.flaky |= bool(check.flipped_from)
            if reported.host:
                cell.host, cell.reason = reported.host, reported.cannot_run
            cell.libtensorflow = reported.libtensorflow or cell.libtensorflow
            cell.inputs |= reported.inputs
            cell.device = reported.device or cell.device
            cell.repairs += [repair for repair in reported.repairs if repair not in cell.repairs]
            self._save_soon()
        self._on_result(cell, check)

    def save(self) -> None:
        with self._lock:
            began, run = time.monotonic(), self.record.run
            if self._timer:
                self._timer.cancel()
                self._timer = None
            for cell in self.record.cells:
                derive_verdict(cell)
            assign_faults(self.record)
            run.complete, run.seconds = all(map(is_finished, self.record.cells)), round(began - self._start, 1)
            write_record(self.record, self._out / RESULTS_FILE)
            self._next_save = time.monotonic() + PAUSE_FACTOR * (time.monotonic() - began)

    def _save_soon(self) -> None:
        if self._write_error:
            raise self._write_error
        if (pause := self._next_save - time.monotonic()) <= 0:
            self.save()
        elif not self._timer:
            # The next check may take an hour, and this one must survive a kill meanwhile.
            self._timer = threading.Timer(pause, self._save_late)
            self._timer.daemon = True
            self._timer.start()

    def _save_late(self) -> None:
        with self._lock:
            try:
                if self._timer is threading.current_thread():
                    self.save()
            except OSError as error:
                self._write_error = error

    def _notice_flip(self, cell: CellResult, check: CheckResult) -> None:
        """Mark the check flaky if an earlier attempt with the same inputs had another verdict."""
        # The record itself has a failure that an interrupted --rerun-failed left, or a gate of what --resume runs.
        earlier = self._earlier.get(cell.id, {}).get(check.name) or cell.check(check.name)
        if not earlier or earlier.verdict not in TESTED or not had_same_inputs(earlier.fingerprint, check.fingerprint):
            return
        if check.verdict in TESTED and check.verdict != earlier.verdict:
            check.flipped_from = f"{earlier.verdict} {earlier.summary}".strip()
        else:
            check.flipped_from = check.flipped_from or earlier.flipped_from


def _unfinished(check: CheckResult) -> CheckResult:
    return CheckResult(
        name=check.name, verdict="untested", obstacle="unfinished", reason=NOT_REACHED, reproduce=check.reproduce
    )


def _log_text(cell: CellResult, check: CheckResult, log: str) -> str:
    lines = [f"{cell.id} {check.name}", f"reproduce: {check.reproduce}", "", log, f"verdict: {check.verdict}"]
    lines += [check.reason] if check.reason else []
    for each in check.findings:
        lines += [f"{each.severity} {each.cause}: {each.message}", *(f"  | {line}" for line in each.evidence)]
        lines.append(f"  fix: {each.fix}")
    return "\n".join(lines) + "\n"
