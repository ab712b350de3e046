"""Decides which check a free worker runs next. It starts nothing itself.

A check is handed out only once those that block it have ended, so no worker waits on another's lock while there is
other work. A cell stays with one group of workers, whose cache has its library and build.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfmatrix.check_specs import CHECKS, GATES, TIMED
from tfmatrix.driver_traits import TRAITS
from tfmatrix.matrix.cells import Cell

# A check's name, then the names that cells must have in common to share its work: ("fetch", PLATFORM, LIBRARY).
SharedWork = tuple[str, ...]


class PlannedCheck(NamedTuple):
    cell_id: str
    check: str


@dataclass(eq=False)
class Batch:
    """The cells of one library that need the same kind of machine, and that no group has begun."""

    platform: str
    cuda: bool
    cell_ids: deque[str] = field(default_factory=deque)
    # The group that began its first cell, and so has the library.
    owner: "WorkerGroup | None" = None


@dataclass(eq=False)
class WorkerGroup:
    """Workers that share a cache and a run: the local ones together, or one remote worker."""

    machine: str
    platform: str
    gpu: bool
    workers: int = 1

    def fit(self, batch: Batch) -> tuple[bool, bool]:
        """How well the group suits the batch. Greater is better, and the platform counts before the GPU."""
        return self.platform == batch.platform, self.gpu or not batch.cuda


@dataclass
class GroupQueue:
    """The cells that one group has begun, and their checks."""

    begun_cells: list[str] = field(default_factory=list)
    # Checks whose gates have ended.
    ready: deque[PlannedCheck] = field(default_factory=deque)
    timed: deque[PlannedCheck] = field(default_factory=deque)
    # Shared work that a running check is doing, with the checks that wait for it.
    waiting: dict[SharedWork, list[PlannedCheck]] = field(default_factory=dict)
    done: set[SharedWork] = field(default_factory=set)


class Dispatcher:
    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cells = {cell.id: cell for cell in cells}
        # Gates come first, since a check listed before `build` may still need the build.
        self._unfinished = {cell.id: sorted(cell.checks, key=lambda check: check not in GATES) for cell in cells}
        self._batches = self._batches_of(list(self._cells))
        self._queues: dict[WorkerGroup, GroupQueue] = {}
        # Removed groups stay here, or a machine with no GPU would take a lost GPU's cells and excuse them.
        self._all_groups: list[WorkerGroup] = []
        self._running_on: Counter[str] = Counter()
        self._timing_machines: set[str] = set()

    @property
    def is_done(self) -> bool:
        return not self._unfinished

    def add_group(self, group: WorkerGroup) -> None:
        self._all_groups.append(group)
        self._queues[group] = GroupQueue()

    def remove_group(self, group: WorkerGroup) -> None:
        """Offer the group's unfinished cells to the others. Call `finish` on its running check first."""
        queue = self._queues.pop(group)
        self._batches += self._batches_of([cell_id for cell_id in queue.begun_cells if cell_id in self._unfinished])

    def take(self, group: WorkerGroup) -> PlannedCheck | None:
        """Return the group's next check that may run beside others."""
        queue = self._queues[group]
        if group.machine in self._timing_machines:
            return None
        # One worker fetches the next library while the others compute.
        is_fetching = any(work[0] == "fetch" for work in queue.waiting)
        if group.workers > 1 and not is_fetching and (batch := self._claim_batch(group)):
            self._begin_cell(queue, batch)
        while not (planned := self._pop_ready(queue)):
            batch = self._next_batch(group)
            if not batch:
                return None
            self._begin_cell(queue, batch)
        self._running_on[group.machine] += 1
        return planned

    def take_timed(self, group: WorkerGroup) -> PlannedCheck | None:
        """Return the next check that needs its machine to itself. Call it once `take` has none for any free worker."""
        queue = self._queues[group]
        if not queue.timed or self._running_on[group.machine]:
            return None
        self._running_on[group.machine] += 1
        self._timing_machines.add(group.machine)
        return queue.timed.popleft()

    def finish(self, group: WorkerGroup, planned: PlannedCheck) -> None:
        """Note that a check has ended, and queue those that waited for it."""
        queue = self._queues[group]
        self._running_on[group.machine] -= 1
        self._timing_machines.discard(group.machine)
        for work in self._shared_work(planned):
            queue.done.add(work)
            queue.ready.extendleft(reversed(queue.waiting.pop(work, [])))
        self._unfinished[planned.cell_id].remove(planned.check)
        if not self._unfinished[planned.cell_id]:
            del self._unfinished[planned.cell_id]
        elif planned.check in GATES:
            self._queue_checks(queue, planned.cell_id)

    def _shared_work(self, planned: PlannedCheck) -> list[SharedWork]:
        """The work that the check does for others too, such as fetching their library or running their driver."""
        cell = self._cells[planned.cell_id]
        together = cell.sharing_driver_with(planned.check)
        work: list[SharedWork] = [("driver", cell.id, together[0])] if together else []
        for check in together or [planned.check]:
            if axes := CHECKS[check].shared_by:
                work.append((check, *(getattr(cell.names, axis) for axis in axes)))
        return work

    def _batches_of(self, cell_ids: list[str]) -> list[Batch]:
        batches: dict[tuple[str, str, bool], Batch] = {}
        for cell_id in cell_ids:
            cell = self._cells[cell_id]
            cuda = bool(cell.device.cuda)
            batch = batches.setdefault((cell.platform, cell.names.library, cuda), Batch(cell.platform, cuda))
            # Begun last, a slow cell would leave the other workers idle at the end.
            if TRAITS[cell.binding.driver].starts_slowly:
                batch.cell_ids.appendleft(cell_id)
            else:
                batch.cell_ids.append(cell_id)
        return list(batches.values())

    def _suits(self, group: WorkerGroup, batch: Batch) -> bool:
        return all(group.fit(batch) >= other.fit(batch) for other in self._all_groups)

    def _claim_batch(self, group: WorkerGroup) -> Batch | None:
        """Make the group the owner of the first batch that has none and suits it."""
        for batch in self._batches:
            if not batch.owner and self._suits(group, batch):
                batch.owner = group
                return batch
        return None

    def _next_batch(self, group: WorkerGroup) -> Batch | None:
        """Choose one of the group's own batches, else a new one, and only then another group's."""
        owned = [batch for batch in self._batches if batch.owner and batch.cell_ids]
        own = (batch for batch in owned if batch.owner is group)
        others = (batch for batch in owned if self._suits(group, batch))
        return next(own, None) or self._claim_batch(group) or next(others, None)

    def _begin_cell(self, queue: GroupQueue, batch: Batch) -> None:
        cell_id = batch.cell_ids.popleft()
        queue.begun_cells.append(cell_id)
        self._queue_checks(queue, cell_id)

    def _queue_checks(self, queue: GroupQueue, cell_id: str) -> None:
        """Queue the cell's next gate, at the front since the cell waits for it. After the last gate, queue the rest."""
        for check in self._unfinished[cell_id]:
            planned = PlannedCheck(cell_id, check)
            if check in GATES:
                queue.ready.appendleft(planned)
                return
            if check in TIMED:
                queue.timed.append(planned)
            else:
                queue.ready.append(planned)

    def _pop_ready(self, queue: GroupQueue) -> PlannedCheck | None:
        """Take the first ready check that can start. One whose shared work is under way is set aside to wait."""
        while queue.ready:
            planned = queue.ready.popleft()
            to_do = [work for work in self._shared_work(planned) if work not in queue.done]
            if under_way := next((work for work in to_do if work in queue.waiting), None):
                queue.waiting[under_way].append(planned)
                continue
            queue.waiting |= {work: [] for work in to_do}
            return planned
        return None
