"""python-cffi opens the library at run time, python-wheel is compiled against it, python-tensorflow is its wheel."""

import tomllib
from pathlib import Path

import tfmatrix
from tfmatrix.cache.entries import tree_digest
from tfmatrix.diagnosis.causes import finding
from tfmatrix.drivers.msvc import untested_without_msvc
from tfmatrix.drivers.program import BINDINGS, BuildRequest, Imports, Program, copy_source, source_digest
from tfmatrix.drivers.python import imports as python_imports
from tfmatrix.drivers.python.base import TENSORFLOW_WHEELS, Base
from tfmatrix.drivers.python.environment import interpreter, solved, uv, versions_in
from tfmatrix.drivers.python.installation import Installation, install
from tfmatrix.drivers.python.tags import python_for
from tfmatrix.libraries.library import Library
from tfmatrix.matrix.model import PythonBinding
from tfmatrix.platforms import WINDOWS, host_platform, host_system
from tfmatrix.registries.conda import python_version, site_packages
from tfmatrix.registries.toolchains import RECIPES, Tool, environment_with, toolchain
from tfmatrix.registries.wheelhouse import only_from
from tfmatrix.results.stops import Failed, Stop, Untested
from tfmatrix.system.processes import Arguments

PYTHON_FLAGS = ("-I", "-X", "faulthandler")


def build_cffi(request: BuildRequest, binding: PythonBinding) -> Program:
    return _program(provide_installation(request, binding), [_script(request)])


def build_tensorflow(request: BuildRequest, binding: PythonBinding) -> Program:
    installation = provide_installation(request, binding)
    program = _program(installation, [_script(request), "--tensorflow"])
    return program.model_copy(update={"package": request.library.python_prefix or installation.environment.packages})


def build_wheel(request: BuildRequest, binding: PythonBinding) -> Program:
    with untested_without_msvc(request.job):
        installation = provide_installation(request, binding)
    (wheel,) = installation.environment.folder.parent.glob("*.whl")
    program = _program(installation, ["-m", "tfmatrix_driver", "--compiled"], wheel=wheel.name)
    return program.model_copy(update={"outputs": [wheel]})


def compiled_imports(request: BuildRequest, binding: PythonBinding) -> Imports:
    if request.library.description.platform != host_platform() or request.library.in_python_extension:
        return python_imports.declared()
    try:
        installation = provide_installation(request, binding)
    except Stop:
        # The `build` check reports why.
        return python_imports.declared()
    return python_imports.of_extension(installation.environment.packages / "tfmatrix_driver")


def tensorflow_imports(request: BuildRequest, _: PythonBinding) -> Imports:
    library, prefix = request.library, request.library.python_prefix
    # Above that folder a conda build may have a further libtensorflow, which Python does not load.
    modules = site_packages(prefix) / "tensorflow/python" if prefix else _wheel_of(library)
    if library.may_change:
        return python_imports.of_wheel(library, modules)
    # The folder is in a cache entry, whose name stands for its content.
    key = ("imports", modules, library.root, tfmatrix.__version__)
    return Imports(**request.job.cache.value("hashes", key, lambda: dict(python_imports.of_wheel(library, modules))))


def provide_installation(request: BuildRequest, binding: PythonBinding) -> Installation:
    """Make the driver's environment, once for all the checks that need it."""
    make = {"python-cffi": _for_cffi, "python-wheel": _for_extension, "python-tensorflow": _for_tensorflow}
    library, options = request.library, binding.model_dump(exclude={"optional", "checks", "imports"})
    key = ("python environment", library.root, library.obtained, request.pins, request.repair, options)
    return request.job.once(key, Installation, lambda: make[binding.driver](request, binding))


def _for_cffi(request: BuildRequest, binding: PythonBinding) -> Installation:
    library, version = request.library, binding.python
    if library.in_python_extension:
        version = python_version(library.python_prefix) if library.python_prefix else python_for(library, version)
    return install(
        request, binding, Base(interpreter(request.job, library.description.platform, version), ["cffi"]), ()
    )


def _for_tensorflow(request: BuildRequest, binding: PythonBinding) -> Installation:
    job, library = request.job, request.library
    if library.python_prefix:
        return install(request, binding, _conda_base(library, library.python_prefix), ())
    wheel = _wheel_of(library)
    python = interpreter(job, library.description.platform, python_for(library, binding.python))
    content: Path | str = wheel
    if library.may_change:
        content = job.once(("wheel", wheel), str, lambda: tree_digest(wheel, frozenset({"__pycache__"})))
    # Without the wheel's extras: CUDA is the device's to supply.
    return install(request, binding, Base(python, library.requirements, _release(library, wheel), wheel), [content])


def _conda_base(library: Library, prefix: Path) -> Base:
    """conda-forge's package runs in its own prefix, and the user's packages go into an environment on top of that."""
    if library.description.platform != host_platform():
        raise Untested("platform", f"{library.origin} runs only on a host of its own platform")
    program = prefix / RECIPES["python"].program_in_prefix(host_system())
    python, packages = Tool(program=program, version=python_version(prefix), provisioned=True), site_packages(prefix)
    return Base(python, [], _release(library, packages), inherited=packages, inherited_versions=versions_in(packages))


def _release(library: Library, packages: Path) -> str:
    """The version of TensorFlow that other packages' requirements are held against."""
    versions = (version for name, version in versions_in(packages).items() if name in TENSORFLOW_WHEELS)
    return next(versions, library.description.version or "0")


def _for_extension(request: BuildRequest, binding: PythonBinding) -> Installation:
    job, library = request.job, request.library
    library.require_headers()
    env, tools = _compiler(request)
    # conda-forge's compiler has its own sysroot, from which a distribution's Python headers are out of reach.
    own_sysroot = tools and tools[0].provisioned
    python = toolchain(job, "python", binding.python or (RECIPES["python"].default if own_sysroot else None))
    project = tomllib.loads((BINDINGS / "python/pyproject.toml").read_text("utf-8"))
    builders = solved(job, library.description.platform, python, project["build-system"]["requires"])

    def build_driver(out: Path) -> Path:
        with job.cache.scratch(job.run_id) as scratch:
            options: Arguments = ["--wheel", "--python", python.program, "-o", out, *only_from(builders.house)]
            uv(job, "building the wheel", ["build", *options, copy_source("python", scratch / "source")], env)
        return next(out.glob("*.whl"))

    key = (source_digest("python"), library.root, tools, builders)
    installation = install(request, binding, Base(python, project["project"]["dependencies"]), key, build_driver)
    return installation.model_copy(update={"facts": {"cc": str(tools[0]) if tools else "MSVC (host)"}})


def _compiler(request: BuildRequest) -> tuple[dict[str, str], list[Tool]]:
    """The build's variables, and its compiler and pkg-config. On Windows setuptools finds MSVC by itself."""
    job, library = request.job, request.library
    if host_system() == WINDOWS:
        if not library.import_library:
            raise Failed(finding("libtensorflow-not-found", f"{library.origin} has no tensorflow.lib to link with"))
        return environment_with([]) | {"TFMATRIX_LIBRARY_DIR": str(library.root)}, []
    tools = [toolchain(job, "cc", request.pins.gcc), toolchain(job, "pkg-config", request.pins.pkg_config)]
    paths = {"CC": tools[0].program.name, "PKG_CONFIG_LIBDIR": str(library.lib / "pkgconfig")}
    return environment_with(tools) | paths, tools


def _script(request: BuildRequest) -> str:
    """Copies the driver's source into a cache entry of its own, so that an edit to it remakes no environment."""
    project = "python/tfmatrix_driver"
    entry = request.job.cache.entry(
        "builds", (project, source_digest(project)), lambda staging: copy_source(project, staging / "tfmatrix_driver")
    )
    return str(entry / "tfmatrix_driver/__main__.py")


def _program(installation: Installation, arguments: list[str], **facts: str) -> Program:
    environment = installation.environment
    if wheels := [each.wheel.name for each in installation.named if each.wheel]:
        facts["your_wheels"] = ", ".join(wheels)
    if environment.inherited:
        facts["added_to_conda"] = ", ".join(sorted(versions_in(environment.packages)))
    return Program(
        command=[str(environment.python), *PYTHON_FLAGS, *arguments],
        facts={"python": str(environment.base), **installation.facts, **facts},
        repairs=[each.as_repair() for each in installation.unmet],
        installed=environment.installed(),
    )


def _wheel_of(library: Library) -> Path:
    if not library.wheel:
        message = f"{library.origin} is not a wheel whose RECORD lists its libtensorflow"
        raise Failed(finding("package-unreadable", message))
    return library.wheel
