"""Gives every libtensorflow one layout: include/, lib/ with link names and dependencies, a pkg-config file."""

import re
import shutil
from pathlib import Path

from pydantic import BaseModel

from tfmatrix.binaries.description import Description, describe, wheel_field
from tfmatrix.binaries.formats import open_native
from tfmatrix.binaries.locate import CXX_HEADER, NoLibrary, Parts, dependencies, locate
from tfmatrix.cache.entries import digest, tree_digest
from tfmatrix.cache.job import Job
from tfmatrix.diagnosis.causes import finding
from tfmatrix.driver_traits import TRAITS
from tfmatrix.libraries.sources import Obtained, obtain
from tfmatrix.matrix.model import Device, LibrarySource
from tfmatrix.results.record import LibraryIdentity
from tfmatrix.results.stops import Failed
from tfmatrix.system.files import link_or_copy, symlink_or_copy

# The C API's share of an include folder that other packages use too.
C_HEADER_FOLDERS = ("tensorflow", "tsl", "xla")
CXX_RUNTIME = ("libstdc++.so.6", "libgcc_s.so.1")
IMPORT_LIBRARY = "tensorflow.lib"
# Part of the key of a library for Windows or macOS. Raise it when their layout changes.
FOREIGN_LAYOUT = 2


class Library(BaseModel):
    root: Path
    origin: str
    declared_version: str | None
    description: Description
    # File names in lib/: each is the name by which the loader asks for it.
    main: str
    framework: str | None
    hashes: dict[str, str]
    # What the wheel it came from requires, and where its libraries look for theirs.
    requirements: list[str]
    search_path: list[str]
    # The unpacked wheel that it came from, if it came from one.
    wheel: Path | None = None
    # The conda prefix that it came from, if that holds TensorFlow's Python package.
    python_prefix: Path | None = None
    # Whether it came from the user's own folder or file, which may be rebuilt in place.
    may_change: bool = False
    # What the source gave, in the publisher's own layout: a folder, or the library's file.
    obtained: Path | None = None

    @property
    def lib(self) -> Path:
        return self.root / "lib"

    @property
    def include(self) -> Path:
        return self.root / "include"

    @property
    def cxx_runtime(self) -> Path:
        """A folder that holds only the libstdc++ that came with the library, if one did."""
        return self.root / "cxx-runtime"

    @property
    def import_library(self) -> Path | None:
        """The .lib file that Microsoft's linker needs for the DLL, if the publisher ships it."""
        return self.lib / IMPORT_LIBRARY if (self.lib / IMPORT_LIBRARY).is_file() else None

    @property
    def in_python_extension(self) -> bool:
        """Whether the C API is inside a Python extension, as in wheels before 2.12 and all wheels for Windows."""
        return self.main.startswith("_pywrap_tensorflow_")

    @property
    def own_files(self) -> dict[str, str]:
        """The hashes of the TensorFlow libraries themselves."""
        return {name: self.hashes[name] for name in (self.main, self.framework) if name}

    @property
    def link_flags(self) -> list[str]:
        # The C API is split over both libraries.
        return ["-ltensorflow", *(["-ltensorflow_framework"] if self.framework else [])]

    def identity(self) -> LibraryIdentity:
        return LibraryIdentity(version=self.description.version, files=self.own_files, origin=self.origin)

    def require_loadable_by(self, driver: str) -> None:
        if self.in_python_extension and not TRAITS[driver].python_hosted:
            message = f"{self.origin} has its C API inside a Python extension, which {driver} cannot load"
            fix = "Use `official` or `conda` for this binding, or for Linux and macOS a wheel from 2.12 on."
            raise Failed(finding("prebuilt-unavailable", message, fix=fix))

    def require_headers(self) -> None:
        if not self.description.c_headers:
            raise Failed(finding("headers-missing", f"{self.origin} has no C headers to compile against"))


def provide_library(job: Job, source: LibrarySource, platform: str, device: Device | None = None) -> Library:
    """Fetches or builds the library and lays it out. Only a `build` source uses the device, for its CUDA."""
    cuda = device.cuda if device and source.build else None
    key = ("library", source.model_dump(exclude={"optional", "checks"}), platform, cuda)

    def provide() -> Library:
        if not source.build:
            return _provide(job, source, platform, device)
        # Builds in one folder overwrite each other's artefact, so each is copied before the next starts.
        job.show(f"waiting for another build in {source.build.cwd}")
        with job.cache.lock(f"build-{digest(source.build.cwd.resolve())}"):
            return _provide(job, source, platform, device)

    return job.once(key, Library, provide)


def _provide(job: Job, source: LibrarySource, platform: str, device: Device | None) -> Library:
    obtained = obtain(job, source, platform, device)
    path, origin, version = obtained.path, obtained.origin, obtained.version
    job.show("reading the library")
    parts = _checked_parts(path, origin, platform, None if obtained.may_change else _main_file(job, obtained, platform))
    # Windows asks for a DLL by its file's name, whatever the DLL calls itself.
    soname = None if platform.startswith("windows") else parts.main.soname
    main = Path(soname or parts.main.path).name
    prefix = obtained.python_prefix
    folders = [*(binary.path.parent for binary in parts.binaries), *([prefix / "lib"] if prefix else [])]
    files = {main: parts.main.path} | _needed_files(job, parts, folders, obtained.may_change)
    frameworks = (name for name, file in files.items() if parts.framework and file.samefile(parts.framework.path))
    framework = next(frameworks, None)
    to_link = {IMPORT_LIBRARY: file} if (file := _import_library(parts, path)) else {}
    # Cache entries never change, so their place names them. The user's files may be rebuilt in place.
    cached = not obtained.may_change
    if not cached:
        files, to_link = ({name: _snapshot(job, file) for name, file in each.items()} for each in (files, to_link))
    headers = parts.include if cached else [tree_digest(folder) for folder in _header_folders(parts)]
    # The platform is in the key because one universal macOS file serves two platforms.
    key = (files, headers) if platform.startswith("linux") else (files, headers, to_link, platform, FOREIGN_LAYOUT)
    root = job.cache.place("libraries", key)

    def lay_out(staging: Path) -> None:
        (staging / "include").mkdir()
        for folder in _header_folders(parts):
            target = staging / "include" / folder.relative_to(parts.include or folder)
            shutil.copytree(folder, target, copy_function=link_or_copy if cached else shutil.copy, dirs_exist_ok=True)
        _link_libraries(staging, files | to_link, main, framework)
        library = Library(
            root=root,
            origin=origin,
            declared_version=version,
            description=describe(parts),
            main=main,
            framework=framework,
            hashes={name: job.cache.sha256(staging / "lib" / name) for name in files},
            requirements=wheel_field(parts.wheel_metadata, "Requires-Dist"),
            search_path=[entry for binary in parts.binaries for entry in binary.search_path],
        )
        (staging / "lib/pkgconfig/tensorflow.pc").write_text(_pkg_config(library), "utf-8")
        (staging / "library.json").write_text(library.model_dump_json(), "utf-8")

    saved = Library.model_validate_json((job.cache.entry("libraries", key, lay_out) / "library.json").read_bytes())
    wheel = parts.wheel_metadata.parents[1] if parts.wheel_metadata and not prefix else None
    update = {"origin": origin, "declared_version": version, "wheel": wheel, "may_change": obtained.may_change}
    return saved.model_copy(update=update | {"obtained": path, "python_prefix": prefix})


def _needed_files(job: Job, parts: Parts, folders: list[Path], may_change: bool) -> dict[str, Path]:
    """The shipped files that the library needs, by name. For a cache entry they are looked for only once."""

    def find() -> dict[str, str]:
        return {name: str(each.path) for name, each in dependencies(parts.binaries, folders).items() if each}

    key = ("needed files", parts.main.path, parts.main.platform, folders)
    found = find() if may_change else job.cache.value("hashes", key, find)
    return {name: Path(path) for name, path in found.items()}


def _main_file(job: Job, obtained: Obtained, platform: str) -> Path:
    """The main library in a cache entry, which is searched only once."""

    def find() -> str:
        return str(_checked_parts(obtained.path, obtained.origin, platform).main.path)

    return Path(job.cache.value("hashes", ("main file", obtained.path, platform), find))


def _checked_parts(path: Path, origin: str, platform: str, known_main: Path | None = None) -> Parts:
    try:
        parts = locate(path, platform, known_main)
    except NoLibrary as error:
        raise Failed(finding("libtensorflow-not-found", f"{origin}: {error}")) from None
    if parts.main.platform != platform:
        message = f"{origin} holds a library for {parts.main.platform}"
        raise Failed(finding("architecture-mismatch", message, wanted=platform, found=parts.main.platform))
    if wanted := parts.lacking_framework:
        if other := open_native(parts.main.path.parent / wanted, platform):
            message = f"{origin} holds a {wanted} for {other.platform}"
            raise Failed(finding("architecture-mismatch", message, wanted=platform, found=other.platform))
        raise Failed(finding("libtensorflow-not-found", f"{origin} lacks {wanted}, which its library needs"))
    return parts


def _import_library(parts: Parts, obtained: Path) -> Path | None:
    """Finds the DLL's .lib file, beside it or, in conda's layout, in the lib/ beside its bin/."""
    dll = parts.main.path
    if not parts.main.platform.startswith("windows"):
        return None
    places = [dll.parent, *([dll.parents[1] / "lib"] if dll.parent != obtained and obtained.is_dir() else [])]
    names = (f"{dll.stem}.lib", f"{dll.name}.if.lib")
    return next((folder / name for folder in places for name in names if (folder / name).is_file()), None)


def _snapshot(job: Job, file: Path) -> Path:
    return job.cache.entry("files", job.cache.sha256(file), lambda to: shutil.copy(file, to / "file")) / "file"


def _header_folders(parts: Parts) -> list[Path]:
    if not parts.include:
        return []
    if (parts.include / CXX_HEADER).exists():
        return [parts.include]
    return [parts.include / name for name in C_HEADER_FOLDERS if (parts.include / name).is_dir()]


def _link_libraries(root: Path, files: dict[str, Path], main: str, framework: str | None) -> None:
    (root / "lib/pkgconfig").mkdir(parents=True)
    for name, file in files.items():
        link_or_copy(file, root / "lib" / name)
        if name in CXX_RUNTIME:
            (root / "cxx-runtime").mkdir(exist_ok=True)
            link_or_copy(file, root / "cxx-runtime" / name)
    for stem, target in (("libtensorflow", main), ("libtensorflow_framework", framework)):
        suffix = re.search(r"\.(so|dylib)\b", target or "")
        if target and suffix and stem + suffix[0] not in files:
            symlink_or_copy(Path(target), root / "lib" / (stem + suffix[0]))


def _pkg_config(library: Library) -> str:
    # No `prefix` variable: conda-forge's pkg-config would replace it with a guess from the file's place.
    root = re.sub(r"""([\s"'#\\])""", r"\\\1", str(library.root))
    return (
        f"libdir={root}/lib\nincludedir={root}/include\n\n"
        f"Name: TensorFlow\nDescription: TensorFlow's C API\nVersion: {library.description.version or 0}\n"
        f"Libs: -L${{libdir}} {' '.join(library.link_flags)}\nCflags: -I${{includedir}}\n"
    )
