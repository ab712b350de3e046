"""Decides what --resume and --rerun-failed repeat of an earlier record, and what they keep."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.check_specs import GATES
from tfmatrix.errors import UsageError
from tfmatrix.matrix.cells import Cell, EarlierInputs
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.files import read_record
from tfmatrix.results.record import CellResult, Record, Run
from tfmatrix.sweep.recorder import Recorder


def earlier_record(out: Path, run: Run, cells: Sequence[Cell], selects: bool) -> Record:
    """Read the run in the output folder, which must have planned all that the command line asks for."""
    earlier = read_record(out)
    planned_before = {cell.id for cell in earlier.cells}
    asked = [cell for cell in cells if selects or cell.id in planned_before]
    advice = "Start a new run, without --resume or --rerun-failed."
    if earlier.run.plan != run.plan:
        raise UsageError(f"the run in {out} is of a different matrix, or {run.matrix} has changed since. {advice}")
    results = {cell.id: cell for cell in earlier.cells}
    for cell in asked:
        result = results.get(cell.id)
        lacking = [name for name in run.only_checks if name in cell.checks and not (result and result.check(name))]
        if not result or lacking:
            raise UsageError(f"the run in {out} did not plan {' '.join([cell.id, *lacking])}. {advice}")
    return earlier


@dataclass
class Resumption:
    """An earlier record that is taken up again. None of its results is kept until its inputs are confirmed."""

    recorder: Recorder
    # The record's cells as that run had narrowed them, and the ids of those that the command line selects.
    cells: list[Cell]
    selected: set[str]
    finishes: bool
    repeats_failures: bool
    _confirmed: set[tuple[str, str]] = field(default_factory=set)

    def to_confirm(self) -> list[Cell]:
        """The cells whose inputs must be compared with the record's."""
        cells = []
        for cell in self.cells:
            result = self.recorder.results[cell.id]
            fingerprints = {name: each for name in cell.checks if (each := _fingerprint_of(result, name))}
            if fingerprints:
                earlier = EarlierInputs(fingerprints=fingerprints, builds=None if result.reason else result.inputs)
                cells.append(to_compare(cell, earlier))
        return cells

    def accept(self, cell_id: str, reported: CheckReport) -> None:
        self._confirmed.update((cell_id, name) for name in reported.confirmed)

    def cells_to_do(self) -> list[Cell]:
        """Discard the results that were not confirmed, in any cell, and return what is to be run."""
        todo, any_outdated = [], False
        for cell in self.cells:
            result = self.recorder.results[cell.id]
            # Before the discarding, which may take the failures with it.
            repeats = self.repeats_failures and cell.id in self.selected and _has_failed(result)
            wanted = self._outdated(result)
            any_outdated |= bool(wanted)
            self.recorder.discard(result, wanted)
            if self.finishes and cell.id in self.selected:
                wanted = {check.name for check in result.checks if check.obstacle == "unfinished"}
            if repeats:
                self.recorder.repeat(result)
                todo.append(cell)
            elif wanted & set(cell.checks):
                todo.append(with_gates(cell, wanted))
        self._discard_other_platforms(any_outdated)
        return todo

    def _outdated(self, result: CellResult) -> set[str]:
        """The finished checks that may have other inputs now. With a gate go all, since it decided which were tried."""
        tried = [check.name for check in result.checks if check.obstacle != "unfinished" and not check.blocked_by]
        outdated = {name for name in tried if (result.id, name) not in self._confirmed}
        return {check.name for check in result.checks} if outdated.intersection(GATES) else outdated

    def _discard_other_platforms(self, any_outdated: bool) -> None:
        """Discard the cells that this host's matrix lacks, unless nothing suggests that their inputs have changed."""
        own = {cell.id for cell in self.cells}
        for result in self.recorder.record.cells:
            if result.id not in own and (any_outdated or not any(check.fingerprint for check in result.checks)):
                self.recorder.discard(result, [check.name for check in result.checks])


def take_up(
    recorder: Recorder, all_cells: Sequence[Cell], selected: Sequence[Cell], resume: bool, rerun_failed: bool
) -> Resumption:
    cells = _as_planned(recorder.record, all_cells, (cell.id for cell in selected if cell.required))
    return Resumption(recorder, cells, {cell.id for cell in selected}, resume, rerun_failed)


def _as_planned(earlier: Record, all_cells: Sequence[Cell], required: Iterable[str]) -> list[Cell]:
    """The record's cells as that run had narrowed them. Those that this matrix lacks, another platform's, stay out."""
    cells = {cell.id: cell for cell in all_cells}
    newly_required, planned = set(required), []
    for result in earlier.cells:
        result.optional &= result.id not in newly_required
        if cell := cells.get(result.id):
            checks = [name for name in cell.checks if result.check(name)]
            planned.append(cell.model_copy(update={"checks": checks, "optional": cell.optional and result.optional}))
    return planned


def _has_failed(result: CellResult) -> bool:
    return any(check.verdict in ("fail", "error") for check in result.checks)


def _fingerprint_of(result: CellResult, name: str) -> str | None:
    check = result.check(name)
    return check.fingerprint if check else None


def to_compare(cell: Cell, earlier: EarlierInputs) -> Cell:
    """The cell as one piece of work that compares all its inputs. It is scheduled as `fetch`, which it also does."""
    return cell.model_copy(update={"checks": ["fetch"], "earlier": earlier})


def with_gates(cell: Cell, checks: set[str]) -> Cell:
    """The cell narrowed to these checks and the gates before them."""
    needed = {gate for name in checks.intersection(cell.checks) for gate in cell.gates_before(name)}
    return cell.model_copy(update={"checks": [name for name in cell.checks if name in checks | needed]})
