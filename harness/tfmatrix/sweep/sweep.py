"""Runs cells on workers until they are done or the run is interrupted."""

import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.cache.cleanup import cleared_up
from tfmatrix.cache.entries import Cache
from tfmatrix.cache.policy import Policy, activated
from tfmatrix.matrix.cells import Cell
from tfmatrix.sweep.changed import EarlierResults
from tfmatrix.sweep.plan import new_id
from tfmatrix.sweep.plugin import Plan, import_checks
from tfmatrix.sweep.recorder import Recorder
from tfmatrix.sweep.reports import Accept, ReportListener
from tfmatrix.sweep.resume import Resumption
from tfmatrix.sweep.workers import Workers

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@dataclass
class Sweep:
    matrix: Path
    cache: Cache
    policy: Policy
    jobs: int
    remote: Sequence[str] = ()
    # Not the record's id, which a resumed run keeps: nothing that an earlier attempt remembered may be reused.
    run_id: str = field(default_factory=new_id)
    # Why workers were lost.
    trouble: list[str] = field(default_factory=list)

    @property
    def folder(self) -> Path:
        return self.cache.root / "runs" / self.run_id

    @contextmanager
    def started(self) -> Iterator[None]:
        """Put the run under its policy for the block, and clear up after it."""
        with cleared_up(self.run_id, self.folder), activated(self.policy, self.cache, self.run_id):
            yield

    def confirm(self, earlier: Resumption | EarlierResults) -> None:
        """Compare an earlier record's inputs with today's. An interruption leaves it as it was."""
        cells = earlier.to_confirm()
        if not self.remote:
            # It runs no check, and starting workers would take longer than the comparison.
            import_checks()
            from tfmatrix.sweep.prepare import confirm

            for cell_id, report in confirm(cells, self.cache, self.run_id, self.jobs):
                earlier.accept(cell_id, report)
        elif not self._run_on_workers(cells, earlier.accept, lambda: None):
            raise KeyboardInterrupt

    def run(self, recorder: Recorder, todo: Sequence[Cell], begin: Callable[[], None]) -> None:
        """Run the cells and save the record. `begin` is called before the first save, once the workers answer."""
        begun = False

        def save() -> None:
            nonlocal begun
            if not begun:
                begin()
                begun = True
            recorder.save()

        recorder.expect(todo)
        with suppress(KeyboardInterrupt):
            self._run_on_workers(todo, recorder.accept, save)
        save()

    def _run_on_workers(self, cells: Sequence[Cell], accept: Accept, on_start: Callable[[], None]) -> bool:
        """Start workers for the cells, and pass their reports to `accept`. Returns False if it was interrupted."""
        if not cells:
            return True
        plan = Plan.of(cells, self.run_id, self.policy, self.matrix.absolute().parent)
        # Always in workers, even with one job, so that a check cannot take the record down with it.
        jobs = min(self.jobs, sum(len(cell.checks) for cell in cells))
        workers = Workers(plan, cells, jobs, self.remote, on_start)
        workers.run(ReportListener(accept))
        if not workers.interrupted:
            self.trouble += workers.trouble
        return not workers.interrupted


@contextmanager
def stop_signals_as_interrupts() -> Iterator[None]:
    """Treat SIGTERM and its like as Ctrl-C, except those that are being ignored, as under nohup."""
    changed = [number for number in STOP_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in changed:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in changed:
            signal.signal(number, signal.SIG_DFL)
