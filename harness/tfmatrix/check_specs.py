"""The table of checks: when each is planned, what it blocks, and how it is scheduled.

It imports none of the checks, so that listing and judging cells needs no NumPy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple


class CellPlan(NamedTuple):
    """What decides whether a check is planned for a cell."""

    # "cpu", "cuda" or "plugin".
    device_kind: str
    # The check's own options in the matrix.
    options: Any
    # Whether the matrix has a wheel that can save a model.
    has_producers: bool
    # Whether the binding names Python packages of the user's.
    has_packages: bool
    # False for a `command` binding that has only its own tests.
    has_driver: bool


@dataclass(frozen=True)
class CheckSpec:
    name: str
    # Below `tfmatrix.checks`. It has `run(context)`, and `prepare(context)` if it takes anything from the cache.
    module: str
    # Whether it is planned for a cell.
    applies: Callable[[CellPlan], bool] = lambda _: True
    # A gate must pass before the checks after it are tried.
    gate: bool = False
    # This gate judges the device's stack. It blocks no other gate, and `load` goes on without a stack that it rejects.
    judges_stack: bool = False
    needs_binding: bool = True
    # Whether the binding's driver must be built.
    needs_driver: bool = True
    # Whether it sends requests to the driver, so that a binding with none cannot have it.
    asks_driver: bool = True
    # Whether it uses the device's CUDA stack and GPU.
    needs_device: bool = True
    # A pass shows that the cell's device computed the right numbers.
    computes: bool = True
    # It runs last, and alone on its machine.
    timed: bool = False
    # Cells with the same names on these axes share its expensive work, so one of them goes ahead of the others.
    shared_by: tuple[str, ...] = ()
    # It asks more than a driver must offer, so a `command` binding gets it only by listing it under `supports`.
    needs_declaring: bool = False

    def is_planned(self, plan: CellPlan) -> bool:
        return self.applies(plan) and (plan.has_driver or not (self.needs_driver and self.asks_driver))


def _on_cpu(plan: CellPlan) -> bool:
    return plan.device_kind == "cpu"


def _on_cuda(plan: CellPlan) -> bool:
    return plan.device_kind == "cuda"


def _on_cpu_or_cuda(plan: CellPlan) -> bool:
    """Not on a plugin, which may have kernels for only a few ops."""
    return _on_cpu(plan) or _on_cuda(plan)


def _conformance(name: str) -> CheckSpec:
    """A check of what a binding makes of the C API."""
    module = f"conformance.{name.replace('-', '_')}"
    return CheckSpec(name, module, _on_cpu_or_cuda, needs_declaring=True)


# In running order.
_ROWS = (
    CheckSpec(
        "fetch",
        "fetch",
        gate=True,
        needs_binding=False,
        needs_driver=False,
        needs_device=False,
        computes=False,
        shared_by=("platform", "library"),
    ),
    CheckSpec("symbols", "symbols", needs_driver=False, needs_device=False, computes=False),
    CheckSpec("abi", "abi", needs_driver=False, needs_device=False, computes=False),
    CheckSpec(
        "cuda",
        "cuda",
        _on_cuda,
        gate=True,
        judges_stack=True,
        needs_binding=False,
        needs_driver=False,
        computes=False,
        shared_by=("platform", "library", "device"),
    ),
    CheckSpec(
        "build",
        "build",
        gate=True,
        asks_driver=False,
        needs_device=False,
        computes=False,
        shared_by=("platform", "binding"),
    ),
    CheckSpec("load", "load", gate=True, computes=False),
    CheckSpec("mnist", "mnist"),
    CheckSpec("conv", "conv", timed=True),
    CheckSpec("kernels", "kernels"),
    CheckSpec("xla", "xla", lambda plan: _on_cuda(plan) or (_on_cpu(plan) and plan.options.on_cpu)),
    CheckSpec("custom-op", "custom_op", shared_by=("platform", "library")),
    _conformance("dtypes"),
    # Strings have no GPU kernels.
    replace(_conformance("strings"), applies=_on_cpu),
    _conformance("eager"),
    # The driver itself says whether it can build a graph, since `supports: all` was written before it could.
    CheckSpec("graph", "conformance.graph", _on_cpu, computes=False),
    _conformance("errors"),
    _conformance("control-flow"),
    _conformance("concurrency"),
    _conformance("memory"),
    _conformance("exit"),
    CheckSpec(
        "saved-model",
        "saved_model",
        lambda plan: _on_cpu_or_cuda(plan) and plan.has_producers,
        shared_by=("platform",),
        needs_declaring=True,
    ),
    CheckSpec("models", "models", lambda plan: bool(plan.options.run), needs_declaring=True),
    CheckSpec("imports", "imports", lambda plan: plan.has_packages, computes=False),
    CheckSpec("tests", "suites.tests", lambda plan: bool(plan.options.run), asks_driver=False, computes=False),
)

CHECKS = {spec.name: spec for spec in _ROWS}
CHECK_NAMES = tuple(CHECKS)
GATES = tuple(spec.name for spec in _ROWS if spec.gate)
TIMED = tuple(spec.name for spec in _ROWS if spec.timed)
DECLARED_CHECKS = tuple(spec.name for spec in _ROWS if spec.needs_declaring)

# The checks that may take turns in one driver process on a CPU, in the order of their turns.
SHARED_DRIVERS = (
    # `load` asks only what every driver is asked at its start, so `exit` ends the process that it would have alone.
    ("load", "exit"),
    (
        # First, since a leak could fill the memory that other checks had freed.
        "memory",
        *("mnist", "kernels", "dtypes", "strings", "eager", "graph", "errors", "control-flow", "concurrency"),
        "saved-model",
        # Last, since it loads code.
        "custom-op",
    ),
)
