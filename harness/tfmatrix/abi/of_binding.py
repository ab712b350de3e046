"""Gets the declarations of each driver's binding."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfmatrix.abi.c_source import declarations_in, parse
from tfmatrix.abi.dotnet import read_pinvokes
from tfmatrix.abi.model import Declarations
from tfmatrix.abi.rust import read_crates
from tfmatrix.abi.stored import Stored, stored, stored_by_content
from tfmatrix.binaries.assembly import pinvoke_imports
from tfmatrix.binaries.formats import open_native
from tfmatrix.diagnosis.causes import finding
from tfmatrix.drivers import command
from tfmatrix.drivers.dotnet import build as dotnet
from tfmatrix.drivers.program import BuildRequest
from tfmatrix.drivers.python.imports import cdef_files
from tfmatrix.drivers.rust.project import Project
from tfmatrix.matrix.model import Binding, CommandBinding, DotnetBinding, RustBinding
from tfmatrix.registries.toolchains import toolchain
from tfmatrix.results.stops import Failed, NotApplicable, Untested

# cffi knows the types of these without being told.
KNOWN_TO_CFFI = "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n"
ONLY_NAMES = "a native program records the names of the functions that it imports, and not their types"


def provide_declarations(request: BuildRequest, binding: Binding) -> Stored:
    if not (read := READERS.get(binding.driver)):
        raise NotApplicable("the binding is compiled with the library, and declares nothing of its own")
    # Only a `command` binding's build may differ from one library to the next.
    library = request.library.root if isinstance(binding, CommandBinding) else _platform(request)
    key = ("declarations", binding.model_dump(exclude={"optional", "checks"}), request.pins, request.launcher, library)
    return request.job.once(key, Stored, lambda: read(request, binding))


def _platform(request: BuildRequest) -> str:
    return request.library.description.platform


def _of_cffi(request: BuildRequest, _: Binding) -> Stored:
    files, platform = cdef_files(), _platform(request)
    text = KNOWN_TO_CFFI + "\n".join(file.read_text("utf-8") for file in files)
    source = ", ".join(file.name for file in files)
    return stored(request.job, (text, platform), lambda: declarations_in(parse(text, "c", platform)), source)


def _of_crates(request: BuildRequest, binding: RustBinding) -> Stored:
    job, platform = request.job, _platform(request)
    project = Project(job, toolchain(job, "rust", request.pins.rust), binding)
    with project.locked():
        resolved = project.resolved
        key = (project.source, resolved.lock, resolved.features, resolved.crates, platform)
        source = " and ".join(f"{name} {version}" for name, version in sorted(resolved.versions.items()))
        kept = stored(job, key, lambda: read_crates(project.crates(), platform), source)
    if (found := kept.load()).unread and not found.functions:
        raise NotApplicable(f"{source} generates declarations while it is built, so they cannot be read before")
    return kept


def _of_dotnet(request: BuildRequest, binding: DotnetBinding) -> Stored:
    return _of_assembly(request, dotnet.binding_assembly(request, binding))


def _of_command(request: BuildRequest, binding: CommandBinding) -> Stored:
    if not binding.imports:
        raise NotApplicable("the binding names no .NET assembly under `imports`")
    found, sources = Declarations(), []
    for file in command.files_with_imports(request, binding):
        try:
            _add(found, _of_assembly(request, file).load())
            sources.append(file.name)
        except Failed:
            if not open_native(file):
                raise
            found.unread[file.name] = ONLY_NAMES
    if not sources:
        raise NotApplicable(ONLY_NAMES)
    return stored_by_content(request.job, found, ", ".join(sources))


def _add(found: Declarations, more: Declarations) -> None:
    for name, struct in more.structs.items():
        if found.structs.setdefault(name, struct) != struct:
            found.unread[f"{name} in {more.source}"] = "another assembly declares it too, and that one was compared"
    found.functions += more.functions
    found.enums += more.enums


def _of_assembly(request: BuildRequest, assembly: Path) -> Stored:
    def read() -> Declarations:
        if (found := read_pinvokes(assembly, _platform(request))) is not None:
            return found
        if pinvoke_imports(assembly) is None:
            raise Failed(finding("package-unreadable", f"{assembly.name} is not a whole .NET assembly"))
        # Its tables are whole, so the fault may as well be the reader's.
        raise Untested("unconfigured", f"the signatures in {assembly.name} could not be decoded")

    return stored(request.job, (request.job.cache.sha256(assembly), _platform(request)), read, assembly.name)


READERS: dict[str, Callable[[BuildRequest, Any], Stored]] = {
    "python-cffi": _of_cffi,
    "python-wheel": _of_cffi,
    "rust-sys": _of_crates,
    "rust-tensorflow": _of_crates,
    "dotnet-redist": _of_dotnet,
    "dotnet-tensorflow": _of_dotnet,
    "command": _of_command,
}
