"""Expands a matrix into cells, each of which carries all that a worker needs to run it."""

from collections.abc import Sequence
from itertools import product

from pydantic import BaseModel

from tfmatrix.cell_id import CellId
from tfmatrix.check_specs import CHECK_NAMES, CHECKS, GATES, SHARED_DRIVERS, CellPlan
from tfmatrix.driver_traits import TRAITS
from tfmatrix.errors import UsageError, suggest
from tfmatrix.matrix.check_options import Checks
from tfmatrix.matrix.globs import matches, why_unmatched
from tfmatrix.matrix.model import (
    Binding,
    CommandBinding,
    Device,
    DotnetBinding,
    KnownFailure,
    LibrarySource,
    Matrix,
    PythonBinding,
    RustBinding,
    Toolchains,
)
from tfmatrix.results.record import Input, LeftOutBy


class Producers(BaseModel):
    """The wheels that can save a model, by their names in the matrix."""

    wheels: dict[str, LibrarySource] = {}


class EarlierInputs(BaseModel):
    """What a cell was tested with in the run that is being taken up again."""

    # By check.
    fingerprints: dict[str, str]
    # The cell's inputs by kind, if the host of that run could run it.
    builds: dict[str, Input] | None


class Cell(BaseModel):
    id: str
    platform: str
    launcher: list[str]
    library: LibrarySource
    device: Device
    binding: Binding
    toolchains: Toolchains
    options: Checks
    checks: list[str]
    # The library that the custom op is built against, where it is not the cell's.
    op_library: LibrarySource | None
    producers: Producers = Producers()
    optional: bool
    required: bool = False
    known_failures: list[KnownFailure]

    # The checks that apply to the cell and are not planned, each with what left it out.
    left_out: dict[str, LeftOutBy] = {}
    # If set, its checks are not run: their inputs are only compared with these.
    earlier: EarlierInputs | None = None

    @property
    def names(self) -> CellId:
        return CellId.parse(self.id)

    def sharing_driver_with(self, check: str) -> list[str]:
        """The planned checks, this one among them, that are first tried in one driver. Empty if it runs alone."""
        # One that is expected to fail would spoil the attempt, and a user's op is tested with nothing before it.
        alone = {entry.check for entry in self.known_failures}
        if not self.options.custom_op.is_sample:
            alone.add("custom-op")
        if isinstance(self.binding, CommandBinding):
            alone.update(self.binding.undeclared_checks)
        group = next((group for group in SHARED_DRIVERS if check in group), ())
        names = [name for name in group if name in self.checks and name not in alone]
        return names if self.device.is_cpu and check in names and len(names) > 1 else []

    def gates_before(self, check: str) -> list[str]:
        """The planned gates that run before the check."""
        return [name for name in self.checks[: self.checks.index(check)] if name in GATES]

    def blockers(self, check: str) -> list[str]:
        """The planned checks that must pass before this one is tried."""
        return [name for name in self.gates_before(check) if not (CHECKS[name].judges_stack and check in GATES)]


def all_ids(matrix: Matrix) -> list[str]:
    axes = product(matrix.platforms, matrix.libtensorflow, matrix.devices, matrix.bindings)
    return [str(CellId(*names)) for names in axes]


def expand(matrix: Matrix) -> list[Cell]:
    planned = [
        CellId.parse(cell_id)
        for cell_id in all_ids(matrix)
        if _can_exist(matrix, cell_id) and (matches(matrix.include, cell_id) or not matches(matrix.exclude, cell_id))
    ]
    # Only wheels with a CPU cell, so that a host without a GPU never downloads a CUDA build to save a model.
    producers = {platform: Producers(wheels={}) for platform in matrix.platforms}
    for platform, name, device, _ in planned:
        if matrix.devices[device].is_cpu and matrix.libtensorflow[name].is_python_package:
            producers[platform].wheels[name] = matrix.libtensorflow[name]
    return [_cell(matrix, names, producers[names.platform]) for names in planned]


def _can_exist(matrix: Matrix, cell_id: str) -> bool:
    _, library, _, binding = CellId.parse(cell_id)
    return not TRAITS[matrix.bindings[binding].driver].needs_wheel or matrix.libtensorflow[library].is_python_package


def _cell(matrix: Matrix, names: CellId, producers: Producers) -> Cell:
    library, device = matrix.libtensorflow[names.library], matrix.devices[names.device]
    binding = matrix.bindings[names.binding]
    options = matrix.checks.overridden_by(library.checks, device.checks, binding.checks)
    if (chosen := options.saved_model.producers) is not None:
        producers = Producers(wheels={name: matrix.libtensorflow[name] for name in chosen})
    elif device.cuda and library.is_python_package and not producers.wheels:
        producers = Producers(wheels={names.library: library})
    has_packages = isinstance(binding, PythonBinding) and bool(binding.install or binding.pins or binding.imports)
    has_driver = not isinstance(binding, CommandBinding) or bool(binding.run)
    applicable = [
        name
        for name, spec in CHECKS.items()
        if spec.is_planned(CellPlan(device.kind, options.of(name), bool(producers.wheels), has_packages, has_driver))
    ]
    pins = matrix.toolchains.model_dump(exclude_none=True) | binding.toolchains.model_dump(exclude_none=True)
    if isinstance(binding, RustBinding | DotnetBinding) and binding.toolchain:
        pins[binding.driver.partition("-")[0]] = binding.toolchain
    # Each Python has its own wheel, and the one that is installed must be the one that was fetched.
    python = binding.python if isinstance(binding, PythonBinding) and TRAITS[binding.driver].needs_wheel else None
    if python and library.has_build_per_python:
        library = library.model_copy(update={"python": python})
    return Cell(
        id=str(names),
        platform=names.platform,
        launcher=matrix.platforms[names.platform].launcher,
        library=library,
        device=device,
        binding=binding,
        toolchains=Toolchains.model_validate(pins),
        options=options,
        checks=[name for name in applicable if options.of(name).enabled],
        left_out={name: "matrix" for name in applicable if not options.of(name).enabled},
        op_library=matrix.libtensorflow.get(options.custom_op.built_against or ""),
        producers=producers,
        optional=library.optional or device.optional or binding.optional,
        known_failures=[entry for entry in matrix.known_failures if matches(entry.cells, str(names))],
    )


def choose(
    cells: Sequence[Cell], select: Sequence[str] = (), require: Sequence[str] = (), checks: Sequence[str] = ()
) -> list[Cell]:
    """Apply --select, --require and --check. A chosen check keeps the checks that block it."""
    for flag, globs in (("--select", select), ("--require", require)):
        for glob in globs:
            if problem := why_unmatched(glob, [cell.id for cell in cells]):
                raise UsageError(f"{flag} {problem}")
    chosen = [cell for cell in cells if not select or matches(select, cell.id)]
    for check in checks:
        if check not in CHECK_NAMES:
            raise UsageError(f"--check: unknown check '{check}'. {suggest(check, CHECK_NAMES)}")
        if chosen and not any(check in cell.checks for cell in chosen):
            raise UsageError(f"--check: no selected cell plans '{check}'. `tfmatrix list --json` shows their checks.")
    narrowed = [_narrow(cell, checks, required=matches(require, cell.id)) for cell in chosen]
    return [cell for cell in narrowed if cell.checks]


def _narrow(cell: Cell, checks: Sequence[str], required: bool) -> Cell:
    if not (checks or required or cell.required):
        return cell
    wanted = [name for name in cell.checks if not checks or name in checks]
    kept = {*wanted, *(blocker for name in wanted for blocker in cell.blockers(name))}
    return cell.model_copy(
        update={
            "checks": [name for name in cell.checks if name in kept],
            "left_out": cell.left_out | {name: "--check" for name in cell.checks if name not in kept},
            "optional": cell.optional and not required,
            "required": cell.optional and required,
        }
    )
