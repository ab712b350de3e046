"""custom-op: build a C++ op for the cell, read its GPU code, then load and run it through the driver."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfmatrix.audit.gpu_fit import judge_code
from tfmatrix.binaries.fatbin import compiled_by, gpu_code
from tfmatrix.binaries.formats import open_native
from tfmatrix.binaries.native import NativeLibrary
from tfmatrix.checks.context import Context
from tfmatrix.checks.elementwise import OP_STEPS, Tolerance, require_each_close
from tfmatrix.checks.failures import failing_as
from tfmatrix.checks.subjects import Subjects
from tfmatrix.diagnosis.causes import finding
from tfmatrix.drivers.op_files import named_op_libraries
from tfmatrix.drivers.op_library import OpLibrary, build_op, toolkit_mismatch
from tfmatrix.drivers.program import BuildRequest
from tfmatrix.graphs.builder import DTYPES, Array, DType, Graph
from tfmatrix.libraries.library import provide_library
from tfmatrix.matrix.check_options import CustomOpOptions
from tfmatrix.protocol.session import Session
from tfmatrix.results.record import Finding
from tfmatrix.results.stops import HostBroke, NotApplicable, Untested
from tfmatrix.versions import numbers

NODE = "custom"


class OpExample(NamedTuple):
    op: str
    attrs: dict[str, Any]
    inputs: list[Array]
    outputs: list[Array]

    def graph(self, device: str) -> Graph:
        g = Graph(device)
        feeds = [g.placeholder(f"input_{i}", x.shape, DType(x.dtype.name)) for i, x in enumerate(self.inputs)]
        g.add(self.op, NODE, *feeds, **self.attrs)
        return g


def run(context: Context) -> None:
    options = context.cell.options.custom_op
    example, op = _example(options), prepare(context)
    context.metrics |= {"file": ", ".join(map(str, op.files)), **op.facts}
    subjects, findings = Subjects(context), list(_judge_files(context, op.files))
    with subjects.judging(None):
        context.record_findings(findings)
    # A fault of the whole file ends the check. One that lacks code for some GPU can still be loaded.
    if all(each.subject for each in subjects.failures):
        with subjects.judging(None):
            _load_and_run(context, subjects, op, example)
    subjects.conclude()


def _load_and_run(context: Context, subjects: Subjects, op: OpLibrary, example: OpExample | None) -> None:
    # Where the op cannot be run it is still loaded, which is where a wrong ABI shows.
    can_run = not context.cell.device.cuda or context.host_gpu is not None
    is_wheel = str(context.cell.options.custom_op.binary).endswith(".whl")
    with context.driver(on_device=can_run) as session:
        for file in op.files:
            # A single file may fail to load through the binding's fault, and keeps the driver's own cause.
            with failing_as("op-library-unloadable", f"loading {file.name}") if is_wheel else nullcontext():
                session.load_ops(file)
        context.metrics["loaded"] = True
        if can_run and example:
            _run_example(context, subjects, session, example)
    context.require_device()
    if not example:
        raise Untested("unconfigured", "the op loads; give `op`, `inputs` and `outputs` to have it run")


def _run_example(context: Context, subjects: Subjects, session: Session, example: OpExample) -> None:
    options = context.cell.options.custom_op
    tolerance, errors = Tolerance(OP_STEPS, options.rtol, options.atol), []
    session.open(example.graph(session.device))
    feeds = {f"input_{i}": value for i, value in enumerate(example.inputs)}
    values = session.run(feeds, [f"{NODE}:{i}" for i in range(len(example.outputs))], prove=[NODE]).values
    for i, (got, expected) in enumerate(zip(values, example.outputs, strict=True)):
        with subjects.judging(f"{example.op}/{i}"):
            errors.append(require_each_close(f"output {i} of {example.op}", got, expected, session.device, tolerance))
    if len(errors) == len(values):
        context.metrics |= {"op": example.op, "error": max(errors)}


def prepare(context: Context) -> OpLibrary:
    """Return the cell's op library, building it if needed. No driver is run."""
    return context.carried("op", OpLibrary, lambda: _provide(context))


def _provide(context: Context) -> OpLibrary:
    cell, options = context.cell, context.cell.options.custom_op
    for file in options.sources:
        if not file.is_file():
            raise _bad_input(f"{file} does not exist")
    if options.binary:
        files = named_op_libraries(context.job, cell, options.binary)
        hashed = [options.binary] if options.binary.is_file() else files
        return OpLibrary(files=files, facts={"sha256": ", ".join(map(context.job.cache.sha256, hashed))})
    if cell.device.plugin and not options.sources:
        raise NotApplicable("the sample op has no kernel for a plugin's device")
    library = context.library
    if cell.op_library:
        library = provide_library(context.job, cell.op_library, cell.platform, cell.device)
    if not library.description.cxx_headers:
        raise NotApplicable(f"{library.origin} ships no C++ headers")
    context.require_platform()
    if not cell.platform.startswith("linux"):
        raise Untested("toolchain", "tfmatrix compiles ops on Linux only; name a built one with `binary`")
    if context.stack and options.cuda_home and not (options.cuda_home / "bin/nvcc").is_file():
        raise _bad_input(f"{options.cuda_home} has no bin/nvcc")
    release = context.metrics["built_against"] = library.description.version
    request, cuda = BuildRequest(context.job, library, cell.toolchains), options.cuda_home or options.nvcc
    op = build_op(request, context.stack, options.sources, options.flags, cuda, context.library)
    return OpLibrary(files=op.files, facts=op.facts | ({"built_against": release} if release else {}))


def _judge_files(context: Context, files: list[Path]) -> Iterator[Finding]:
    platform, natives = context.cell.platform, []
    for path in files:
        if not (native := open_native(path, platform)):
            raise _bad_input(f"{path} is not a shared library")
        if native.platform != platform:
            message, fix = f"{path.name} is for {native.platform}", f"Build the op for {platform}."
            yield finding("architecture-mismatch", message, wanted=platform, found=native.platform, fix=fix)
        natives.append(native)
    if not context.stack:
        return
    code = gpu_code(natives)
    context.metrics["gpu_code"] = str(code)
    if not code:
        holder = files[0].name if len(files) == 1 else "the wheel"
        yield finding("kernel-missing", f"{holder} holds no CUDA code", warning=True)
    for native in natives:
        yield from _judge_gpu_code(context, native)


def _judge_gpu_code(context: Context, native: NativeLibrary) -> Iterator[Finding]:
    path, code = native.path, gpu_code([native])
    claims = [(f"{path.name} was compiled by", compiled_by(native), f"its fat binary holds {code}")]
    for name in native.needed:
        if runtime := re.fullmatch(r"libcudart\.so\.(\d+)[\d.]*|cudart64_(1\d|\d)\d?\.dll", name, re.IGNORECASE):
            claims.append((f"{path.name} is linked to", numbers(runtime[1] or runtime[2]), f"it needs {name}"))
    for claim, cuda, evidence in claims:
        if problem := toolkit_mismatch(claim, cuda, context.library, evidence):
            yield problem
            break
    for target in context.targets:
        yield from judge_code(path.name, code, target)


def _example(options: CustomOpOptions) -> OpExample | None:
    if options.op:
        attrs = {name: _attribute(value) for name, value in options.attrs.items()}
        return OpExample(options.op, attrs, list(map(_array, options.inputs)), list(map(_array, options.outputs)))
    if not options.is_sample:
        return None
    x = np.random.RandomState(3).standard_normal((33, 129)).astype("f4")
    return OpExample("TfmatrixScaleShift", {}, [x], [2 * x.astype("f8") + 1])


def _attribute(value: Any) -> Any:
    """Convert an attribute to the kind that its spelling suggests, since the matrix keeps scalars as text."""
    if isinstance(value, list):
        return list(map(_attribute, value))
    if isinstance(value, bool):
        return value
    if re.fullmatch(r"-?\d+", value):
        return int(value)
    if re.fullmatch(r"-?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", value):
        return float(value)
    return DType(value) if value in DTYPES else value


def _array(file: Path) -> Array:
    try:
        array = np.load(file)
    except (OSError, ValueError, EOFError):
        array = None
    if not isinstance(array, np.ndarray) or array.dtype.name not in DTYPES:
        raise _bad_input(f"{file} is not a .npy file of one of {', '.join(DTYPES)}")
    return array.astype(array.dtype.name)


def _bad_input(message: str) -> HostBroke:
    fix = "Correct the `custom-op` options; paths start at the matrix file."
    return HostBroke(finding("bad-input", message, fix=fix))
