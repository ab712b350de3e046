"""Decides what `run --changed` keeps of the run before it. Unlike --resume it makes a new run, of today's matrix."""

from collections.abc import Sequence

from tfmatrix.check_specs import GATES
from tfmatrix.matrix.cells import Cell, EarlierInputs
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.fingerprint import Fingerprint
from tfmatrix.results.record import CellResult, CheckResult, Record
from tfmatrix.sweep.resume import to_compare, with_gates

# These follow from the matrix and the host, so the same inputs meet them again.
LASTING_OBSTACLES = ("hardware", "platform", "unconfigured")


class EarlierResults:
    """The results that a new run may keep, once their inputs and their host are confirmed."""

    def __init__(self, earlier: Record, cells: Sequence[Cell]) -> None:
        self._started, self._results = earlier.run.started, {cell.id: cell for cell in earlier.cells}
        self._cells = cells
        self._confirmed: set[tuple[str, str]] = set()

    def to_confirm(self) -> list[Cell]:
        """The cells whose inputs must be compared with the earlier run's."""
        cells = []
        for cell in self._cells:
            checks = self._results[cell.id].checks if cell.id in self._results else []
            planned = [check for check in checks if check.name in cell.checks and _may_be_kept(check)]
            if fingerprints := {check.name: check.fingerprint for check in planned if check.fingerprint}:
                cells.append(to_compare(cell, EarlierInputs(fingerprints=fingerprints, builds=None)))
        return cells

    def accept(self, cell_id: str, reported: CheckReport) -> None:
        if reported.host.items() <= self._results[cell_id].host.items():
            self._confirmed.update((cell_id, name) for name in reported.confirmed)

    def keep_in(self, record: Record) -> list[Cell]:
        """Put the confirmed results into the new record, marked as kept, and return what is left to run."""
        results, todo = {cell.id: cell for cell in record.cells}, []
        for cell in self._cells:
            kept = self._kept(cell) if cell.id in self._results else {}
            if kept:
                _fill(results[cell.id], self._results[cell.id], kept)
            if left := set(cell.checks) - kept.keys():
                todo.append(with_gates(cell, left))
        return todo

    def _kept(self, cell: Cell) -> dict[str, CheckResult]:
        """A result is kept only with the gates before it, since they decided whether and how it was tried."""
        old = self._results[cell.id]
        kept: dict[str, CheckResult] = {}
        old_gates: list[str] = []
        for check in old.checks:
            is_valid = check.blocked_by in kept or (cell.id, check.name) in self._confirmed
            has_its_gates = check.name in cell.checks and cell.gates_before(check.name) == old_gates
            if is_valid and has_its_gates and kept.keys() >= set(old_gates):
                kept[check.name] = check.model_copy(update={"kept_from": check.kept_from or self._started}, deep=True)
            if check.name in GATES:
                old_gates.append(check.name)
        return kept


def _may_be_kept(check: CheckResult) -> bool:
    """Whether the same inputs would give this result again, as they need not after a broken host or a lost feed."""
    if not check.fingerprint or check.from_run or check.verdict == "error":
        return False
    if check.verdict == "untested" and check.obstacle not in LASTING_OBSTACLES:
        # A fingerprint of what could not be made holds the obstacle, and confirming it tries again.
        return not Fingerprint.parse(check.fingerprint).is_whole
    return True


def _fill(new: CellResult, old: CellResult, kept: dict[str, CheckResult]) -> None:
    """Give the new cell its kept results, and what they had found out about it."""
    new.checks = [
        kept[check.name].model_copy(update={"reproduce": check.reproduce}) if check.name in kept else check
        for check in new.checks
    ]
    new.host, new.reason, new.libtensorflow = old.host, old.reason, old.libtensorflow
    new.flaky = any(check.flipped_from for check in new.checks)
    if all(check.name in kept for check in new.checks if check.name in GATES):
        new.inputs = {kind: each for kind, each in old.inputs.items() if kind in kept or not old.check(kind)}
        new.repairs = list(old.repairs)
    if any("device" in check.metrics for check in kept.values()):
        new.device = old.device
