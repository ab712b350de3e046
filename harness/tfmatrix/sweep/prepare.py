"""Provides all that a sweep of some cells would need, for `fetch` or for their fingerprints. It tests nothing."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.pool import ThreadPool

from tfmatrix.cache.entries import Cache
from tfmatrix.check_specs import CHECKS
from tfmatrix.checks.context import Context
from tfmatrix.checks.runner import Runner, module_of, run_check_once
from tfmatrix.drivers.registry import lacking_checks
from tfmatrix.matrix.cells import Cell
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CellResult, CheckResult
from tfmatrix.results.stops import Stop
from tfmatrix.results.verdicts import derive_verdict
from tfmatrix.sweep.known import apply_known_failures


class Preparer(Runner):
    """Calls each check's `prepare` in place of its `run`."""

    def blocks(self, gate: CheckResult) -> bool:
        # A run will not get past a known failure, and so needs nothing for the checks that it blocks.
        if any(entry.check == gate.name and not entry.intermittent for entry in self.cell.known_failures):
            return True
        # Another platform's driver is out of this host's reach, and what follows it may not be.
        return gate.verdict != "pass" and gate.obstacle != "platform"

    def require_host(self, context: Context) -> None:
        """Accept every cell, since the cache may be meant for a host that has the GPU."""

    def perform(self, name: str, context: Context) -> None:
        if context.job.policy.bundling and CHECKS[name].needs_binding:
            # Its results name the binding, whose source the bundle's host will lack.
            with suppress(Stop):
                _ = context.binding_identity
        module_of(name).prepare(context)


def prepare(cells: Sequence[Cell], cache: Cache, run_id: str, jobs: int) -> Iterator[CellResult]:
    """Yield each cell as it is done, with `pass` for each check whose needs are in the cache."""
    # Its threads do not hold up an interrupted process, as those of concurrent.futures would.
    with ThreadPool(jobs) as pool:
        yield from pool.imap_unordered(lambda cell: _prepare_cell(cell, cache, run_id), cells)


def confirm(cells: Sequence[Cell], cache: Cache, run_id: str, jobs: int) -> Iterator[tuple[str, CheckReport]]:
    """Yield each cell's id, with a report of the checks whose inputs are still those of its earlier results."""
    with ThreadPool(jobs) as pool:
        yield from pool.imap_unordered(lambda cell: (cell.id, run_check_once(cell, "fetch", cache, run_id)), cells)


def _prepare_cell(cell: Cell, cache: Cache, run_id: str) -> CellResult:
    steps = _steps(cell)
    preparer = Preparer(cell.model_copy(update={"checks": steps}), cache, run_id)
    checks = [check for name in steps if not (check := preparer.report(name).check).blocked_by]
    for check in checks:
        if check.verdict != "pass":
            apply_known_failures(check, cell.known_failures)
    result = CellResult(id=cell.id, driver=cell.binding.driver, optional=cell.optional, checks=checks)
    derive_verdict(result)
    return result


def _steps(cell: Cell) -> list[str]:
    """The checks that take something from the cache. What a gate would take is needed even if it is left out."""
    needed = {"fetch", *cell.checks}
    if any(CHECKS[name].needs_driver for name in cell.checks):
        needed |= {name for name in cell.left_out if CHECKS[name].gate}
    needed -= lacking_checks(cell.binding).keys()
    return [name for name in CHECKS if name in needed and hasattr(module_of(name), "prepare")]
