"""The `command` driver, which is built and run by the user's own commands."""

import os
import tempfile
from pathlib import Path

from tfmatrix.binaries.assembly import pinvoke_imports
from tfmatrix.binaries.formats import open_native
from tfmatrix.cache.entries import digest
from tfmatrix.diagnosis.causes import finding
from tfmatrix.drivers.build_variables import (
    build_variables,
    chosen_tools,
    fill_in,
    library_paths,
    path_variables,
    tool_variables,
)
from tfmatrix.drivers.msvc import untested_without_msvc
from tfmatrix.drivers.program import BuildRequest, Imports, Program
from tfmatrix.matrix.model import CommandBinding
from tfmatrix.platforms import host_platform, host_system
from tfmatrix.results.stops import Failed, Untested

# What each `{name}` in a command stands for.
Paths = dict[str, str]


def build(request: BuildRequest, binding: CommandBinding) -> Program:
    paths = _run_build(request, binding)
    # The program may be a toolchain's own, such as `dotnet`, or need its runtime.
    tools = chosen_tools(request)
    return Program(
        command=[fill_in(part, paths) for part in binding.run or ()],
        env=tool_variables(tools) | path_variables(paths, binding.env),
        cwd=binding.cwd,
        tool_folders=[tool.program.parent for tool in tools.values()],
        facts={name: str(tool) for name, tool in tools.items()},
    )


def files_with_imports(request: BuildRequest, binding: CommandBinding) -> list[Path]:
    """Run the binding's build, and return the files that its `imports` names."""
    if binding.build and request.library.description.platform != host_platform() and not request.launcher:
        raise Untested("platform", "the binding's `build` is for another platform than this host's")
    paths = _run_build(request, binding)
    files = [binding.cwd / fill_in(name, paths) for name in binding.imports]
    if absent := next((file for file in files if not file.is_file()), None):
        raise Failed(finding("binding-not-found", f"{absent} does not exist", fix="Correct the binding's `imports`."))
    return files


def imports(request: BuildRequest, binding: CommandBinding) -> Imports:
    files = files_with_imports(request, binding)
    names = {name for file in files for name in _imports_of(file)}
    return Imports(names=sorted(names), source=f"the imports of {', '.join(file.name for file in files)}")


def undeclared_checks(binding: CommandBinding) -> dict[str, str]:
    """Return the checks that the binding's entry in the matrix does not provide for, each with the reason."""
    reasons = dict.fromkeys(binding.undeclared_checks, "the binding does not list this check under `supports`")
    if not binding.imports:
        reasons["symbols"] = "the binding names no file under `imports`"
    return reasons


def _run_build(request: BuildRequest, binding: CommandBinding) -> Paths:
    """Run the binding's build once in each run. It is not cached, since nothing says what it reads."""
    job, library = request.job, request.library
    job.require_no_bundle("a `command` binding, since nothing says which files and tools it needs")

    def build_once() -> Paths:
        paths = library_paths(request) | {"build_dir": tempfile.mkdtemp(dir=job.run_folder)}
        if binding.build:
            env = build_variables(request)
            # A build may run what it has built, such as a generator of wrappers for the library's ops.
            if library.description.platform == host_platform():
                loader = host_system().loader_variable
                env[loader] = os.pathsep.join(filter(None, [str(library.lib), env.get(loader)]))
            env |= path_variables(paths, binding.env)
            # Builds for several libraries would share whatever the command writes in its own folder.
            with job.cache.lock(f"command-{digest(binding.cwd)}"), untested_without_msvc(job):
                job.build("the build command", [fill_in(part, paths) for part in binding.build], env, binding.cwd)
        return paths

    return job.once(("command", binding.build, binding.cwd, binding.env, library.root, request.pins), Paths, build_once)


def _imports_of(file: Path) -> list[str]:
    if (names := pinvoke_imports(file)) is not None:
        return names
    if native := open_native(file):
        return list(native.imports("TF_", "TFE_"))
    raise Failed(finding("package-unreadable", f"{file} is no whole program, shared library or .NET assembly"))
