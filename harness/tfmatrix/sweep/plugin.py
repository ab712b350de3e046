"""The pytest plugin that each worker loads: the plan that the controller sends becomes one item per check."""

import functools
import importlib
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import pytest
from pydantic import BaseModel

from tfmatrix.cache.cleanup import cleared_up
from tfmatrix.cache.entries import Cache
from tfmatrix.cache.policy import Policy, activated
from tfmatrix.check_specs import TIMED
from tfmatrix.matrix.cells import Cell, Producers
from tfmatrix.sweep.engine import clear_environment
from tfmatrix.sweep.plan import in_json
from tfmatrix.sweep.pytest_adapter import drop_terminal_reporter, worker_input
from tfmatrix.system.imports import collector_paused
from tfmatrix.system.process_trees import kill_tagged

PLAN_INPUT = "tfmatrix-plan"
# The id of the run that a remote worker keeps in its own cache. Local workers get none.
OWN_RUN_INPUT = "tfmatrix-run"
OUTCOME_PROPERTY = "tfmatrix-outcome"
SEPARATOR = "::"
# xdist starts an item only when it has the next one too. This one, which does nothing, follows each check, so that
# the controller need not choose a worker's next check before the present one has ended.
SPACER = "spacer"
BLAS_THREADS = "OPENBLAS_NUM_THREADS"
OWN_RUN = pytest.StashKey[ExitStack]()

Model = TypeVar("Model", bound=BaseModel)


class Plan(BaseModel):
    """What the controller sends to each worker."""

    run_id: str
    policy: Policy
    # The matrix's folder on the controller.
    folder: str
    # By cell id: the checks, and the cell as JSON, which a worker parses only if it gets one of them.
    checks: dict[str, list[str]]
    cells: dict[str, str]
    # The cells' producers as JSON, each with the ids of the cells that have them. Sent with every cell, they would make
    # the plan grow with the square of the matrix.
    producers: dict[str, set[str]]

    @classmethod
    def of(cls, cells: Sequence[Cell], run_id: str, policy: Policy, folder: Path) -> Self:
        producers: dict[str, set[str]] = {}
        for cell in cells:
            producers.setdefault(cell.producers.model_dump_json(exclude_unset=True), set()).add(cell.id)
        return cls(
            run_id=run_id,
            policy=policy,
            folder=str(folder),
            checks={cell.id: cell.checks for cell in cells},
            cells={cell.id: cell.model_dump_json(exclude_unset=True, exclude={"producers"}) for cell in cells},
            producers=producers,
        )


class Worker:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.cache = plan, Cache()
        self._started = time.time()
        self._ready_for_timing = False

    def run(self, cell_id: str, check: str) -> str:
        """Run one check, and return its report as JSON."""
        # Imported here, since the controller loads this plugin too and needs no NumPy for a sweep.
        import_checks()
        from tfmatrix.checks.runner import run_check_once

        with ExitStack() as held:
            if check in TIMED:
                # The lock keeps out other runs' timed checks. The controller holds back those of this run.
                held.enter_context(self.cache.lock("timing"))
                self._prepare_for_timing()
            report = run_check_once(self._cell(cell_id), check, self.cache, self.plan.run_id, share=True)
        return report.model_dump_json()

    def _cell(self, cell_id: str) -> Cell:
        cell = self._parse(Cell, self.plan.cells[cell_id])
        (producers,) = (text for text, cell_ids in self.plan.producers.items() if cell_id in cell_ids)
        return cell.model_copy(update={"producers": self._parse(Producers, producers)})

    def _parse(self, model: type[Model], text: str) -> Model:
        """Parse part of the plan. On a machine that lacks the matrix's folder, its paths move to the current folder."""
        folder = Path(self.plan.folder)
        if not os.path.isdir(folder):
            for end in ("/", '"'):
                text = text.replace(in_json(folder) + end, in_json(Path.cwd()) + end)
            folder = Path.cwd()
        return model.model_validate_json(text, context={"folder": folder})

    def _prepare_for_timing(self) -> None:
        """End what a dead worker left running, and write out the builds, so that neither disturbs the timing."""
        if not self._ready_for_timing:
            kill_tagged(f"{self.plan.run_id}/")
            # A sync waits for every program's writes, so a run that added nothing to the cache does without.
            if hasattr(os, "sync") and self.cache.folder("manifests").stat().st_mtime > self._started:
                os.sync()
        self._ready_for_timing = True


@functools.cache
def import_checks() -> None:
    with collector_paused():
        _import_numpy_with_one_thread()
        importlib.import_module("tfmatrix.checks.runner")


def _import_numpy_with_one_thread() -> None:
    """There is a worker for each core, and OpenBLAS's idle threads would spin on the cores of the others."""
    users_own = os.environ.get(BLAS_THREADS)
    os.environ[BLAS_THREADS] = "1"
    importlib.import_module("numpy")
    # The user's builds and tests get the user's setting.
    if users_own is None:
        del os.environ[BLAS_THREADS]
    else:
        os.environ[BLAS_THREADS] = users_own


class CheckItem(pytest.Item):
    def __init__(self, *, worker: Worker, **arguments: Any) -> None:
        super().__init__(nodeid=arguments["name"], **arguments)
        self.worker = worker

    def runtest(self) -> None:
        # The result travels in the report, since a worker need not share a disk with the controller.
        self.user_properties.append((OUTCOME_PROPERTY, self.worker.run(*self.name.split(SEPARATOR))))

    def teardown(self) -> None:
        # Otherwise the teardown's report would carry it again.
        self.user_properties.clear()


def pytest_collection(session: pytest.Session) -> bool | None:
    given = worker_input(session.config)
    if PLAN_INPUT not in given:
        return None
    # A user's build may run a pytest of its own.
    clear_environment()
    drop_terminal_reporter(session.config)
    plan = Plan.model_validate_json(given.pop(PLAN_INPUT))
    worker = Worker(plan)
    if OWN_RUN_INPUT in given:
        plan.run_id = given[OWN_RUN_INPUT]
        held = session.stash[OWN_RUN] = ExitStack()
        held.enter_context(cleared_up(plan.run_id, worker.cache.root / "runs" / plan.run_id))
        held.enter_context(activated(plan.policy, worker.cache, plan.run_id))
    names = [SEPARATOR.join([cell_id, check]) for cell_id, checks in plan.checks.items() for check in checks]
    session.items = [CheckItem.from_parent(session, name=name, worker=worker) for name in [SPACER, *names]]
    session.config.hook.pytest_collection_finish(session=session)
    return True


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """End the worker's own run. This goes first, since xdist's hook raises if the controller is gone."""
    if OWN_RUN in session.stash:
        session.stash[OWN_RUN].close()


def pytest_runtest_protocol(item: pytest.Item) -> bool | None:
    """Pass over the spacer, so that it sends no report."""
    return True if item.name == SPACER else None
