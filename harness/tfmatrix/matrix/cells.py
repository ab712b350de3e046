"""Expands a matrix into cells, each of which carries all that a worker needs to run it."""

from collections.abc import Sequence
from itertools import product

from pydantic import BaseModel

from tfmatrix.errors import UsageError, suggest
from tfmatrix.matrix.check_options import CHECK_NAMES, CONFORMANCE, Checks
from tfmatrix.matrix.globs import matches, why_unmatched
from tfmatrix.matrix.model import (
    Binding,
    Device,
    DotnetBinding,
    KnownFailure,
    LibrarySource,
    Matrix,
    PythonBinding,
    RustBinding,
    Toolchains,
)
from tfmatrix.results.compact import share_field_names

# Checks that block those after them. `cuda` blocks only the work on the device.
GATES = ("fetch", "cuda", "build", "load")


class Producers(BaseModel):
    """The wheels that can save a model. One object serves all the cells of a platform."""

    wheels: dict[str, LibrarySource] = {}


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

    def blockers(self, check: str) -> list[str]:
        """The planned checks that must pass before this one is tried."""
        earlier = [name for name in self.checks[: self.checks.index(check)] if name in GATES]
        return [name for name in earlier if name != "cuda" or check not in GATES]


def all_ids(matrix: Matrix) -> list[str]:
    axes = product(matrix.platforms, matrix.libtensorflow, matrix.devices, matrix.bindings)
    return ["/".join(names) for names in axes]


def expand(matrix: Matrix) -> list[Cell]:
    planned = [
        cell_id
        for cell_id in all_ids(matrix)
        if _can_exist(matrix, cell_id) and (matches(matrix.include, cell_id) or not matches(matrix.exclude, cell_id))
    ]
    # Only wheels with a CPU cell, so that a host without a GPU never downloads a CUDA build to save a model.
    producers = {platform: Producers(wheels={}) for platform in matrix.platforms}
    for platform, name, device, _ in (cell_id.split("/") for cell_id in planned):
        if matrix.devices[device].is_cpu and matrix.libtensorflow[name].is_wheel:
            producers[platform].wheels[name] = matrix.libtensorflow[name]
    return [_cell(matrix, cell_id, producers[cell_id.partition("/")[0]]) for cell_id in planned]


def _can_exist(matrix: Matrix, cell_id: str) -> bool:
    _, library, _, binding = cell_id.split("/")
    return matrix.bindings[binding].driver != "python-tensorflow" or matrix.libtensorflow[library].is_wheel


def _cell(matrix: Matrix, cell_id: str, producers: Producers) -> Cell:
    names = cell_id.split("/")
    library, device = matrix.libtensorflow[names[1]], matrix.devices[names[2]]
    binding = matrix.bindings[names[3]]
    options = matrix.checks.overridden_by(library.checks, device.checks, binding.checks)
    if (chosen := options.saved_model.producers) is not None:
        producers = Producers(wheels={name: matrix.libtensorflow[name] for name in chosen})
    # What a binding makes of the C API does not depend on the device.
    applies = dict.fromkeys(CONFORMANCE, device.is_cpu) | {
        "cuda": bool(device.cuda),
        "xla": bool(device.cuda) or (options.xla.on_cpu and device.is_cpu),
        "saved-model": device.is_cpu and bool(producers.wheels),
        "models": bool(options.models.run),
    }
    pins = matrix.toolchains.model_dump(exclude_none=True) | binding.toolchains.model_dump(exclude_none=True)
    if isinstance(binding, RustBinding | DotnetBinding) and binding.toolchain:
        pins[binding.driver.partition("-")[0]] = binding.toolchain
    # Each Python has its own wheel, and the one that is installed must be the one that was fetched.
    if isinstance(binding, PythonBinding) and binding.driver == "python-tensorflow" and binding.python and library.pypi:
        library = library.model_copy(update={"python": binding.python})
    cell = Cell(
        id=cell_id,
        platform=names[0],
        launcher=matrix.platforms[names[0]].launcher,
        library=library,
        device=device,
        binding=binding,
        toolchains=Toolchains.model_validate(pins),
        options=options,
        checks=[name for name in CHECK_NAMES if options.of(name).enabled and applies.get(name, True)],
        op_library=matrix.libtensorflow.get(options.custom_op.built_against or ""),
        producers=producers,
        optional=library.optional or device.optional or binding.optional,
        known_failures=[entry for entry in matrix.known_failures if matches(entry.cells, cell_id)],
    )
    share_field_names(cell)
    return cell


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
            "optional": cell.optional and not required,
            "required": cell.optional and required,
        }
    )
