"""Finds a libtensorflow's parts in whatever layout its publisher chose."""

import filecmp
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.binaries.formats import open_native, read_native
from tfmatrix.binaries.native import DamagedBinary, NativeLibrary

SHARED = r"(\.so[\d.]*|[\d.]*\.dylib|\.dll|\.pyd)"
# In order of preference. The last two are where wheels for Windows, and those before 2.12, keep the C API.
MAIN_NAMES = [
    re.compile(stem + SHARED)
    for stem in ("(lib)?tensorflow", "(lib)?tensorflow_cc", "_pywrap_tensorflow_common", "_pywrap_tensorflow_internal")
]
FRAMEWORK_NAME = re.compile("libtensorflow_framework" + SHARED)
GLIBC = re.compile(r"ld-linux.*|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl)\.so\.\d+")
# Windows resolves these itself, whatever a package ships under their names.
WINDOWS_RUNTIME = re.compile(r"(api|ext)-ms-.*|(ucrtbase|kernel32|ntdll)\.dll", re.IGNORECASE)
# It belongs to the interpreter: a second copy in the process would crash it.
PYTHON_DLL = re.compile(r"python3\d*\.dll", re.IGNORECASE)
C_API_PREFIXES = ("TF_", "TFE_")
C_HEADER = "tensorflow/c/c_api.h"
CXX_HEADER = "tensorflow/core/framework/op_kernel.h"


class NoLibrary(Exception):
    pass


@dataclass
class Parts:
    main: NativeLibrary
    framework: NativeLibrary | None
    include: Path | None
    wheel_metadata: Path | None

    @property
    def binaries(self) -> list[NativeLibrary]:
        return [self.main, self.framework] if self.framework else [self.main]

    @property
    def lacking_framework(self) -> str | None:
        """The file that the main library needs for the rest of the C API, if it is not there."""
        wanted = (name for name in self.main.needed if name.startswith("libtensorflow_framework"))
        return None if self.framework else next(wanted, None)


def is_tensorflow_name(name: str) -> bool:
    return any(pattern.fullmatch(name) for pattern in (*MAIN_NAMES, FRAMEWORK_NAME))


def locate(path: Path, platform: str, known_main: Path | None = None) -> Parts:
    """Find the parts in a folder, or around a library file. If a package has several, take the platform's.

    `known_main` is the main library that an earlier call found in the same folder.
    """
    file = path if path.is_file() else known_main
    main = _read(file, platform) if file else _find_main(path, platform)
    if not main:
        raise NoLibrary("it holds no libtensorflow, libtensorflow_cc or tensorflow.dll")
    # A folder is taken as given; only a bare file may borrow from the folders above it.
    nearby = [folder for folder in main.path.parents[:2] if path.is_file() or folder.is_relative_to(path)]
    frameworks = (
        library
        for _, library in _each_dependency([main], nearby)
        if library and FRAMEWORK_NAME.fullmatch(library.soname or library.path.name)
    )
    return Parts(
        main,
        next(frameworks, None),
        next((folder / "include" for folder in nearby if (folder / "include" / C_HEADER).is_file()), None),
        next((file for up in main.path.parents[:3] for file in _wheel_metadata(up, main.path)), None),
    )


def _read(file: Path, platform: str) -> NativeLibrary | None:
    try:
        return read_native(file, platform)
    except DamagedBinary as error:
        # Passing over it could lead to another library than the one meant.
        raise NoLibrary(f"{file.name} is damaged: {error}") from None


def _wheel_metadata(root: Path, library: Path) -> Iterator[Path]:
    """The metadata of the wheel unpacked at the root, if that wheel installed the library."""
    for record in root.glob("*.dist-info/RECORD"):
        if f"{library.relative_to(root).as_posix()}," in record.read_text("utf-8", "replace"):
            yield record.with_name("METADATA")


def _find_main(root: Path, platform: str) -> NativeLibrary | None:
    ranked = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if name != "include" and not name.endswith(".runfiles")]
        for name in names:
            for preference, pattern in enumerate(MAIN_NAMES):
                if pattern.fullmatch(name) and (library := _read(Path(folder, name), platform)):
                    ranked.append(((library.platform != platform, preference, len(library.path.parts)), library))
    best = min((rank for rank, _ in ranked), default=None)
    tied = sorted((library for rank, library in ranked if rank == best), key=lambda library: library.path)
    # A link and its copy are one library; two releases side by side are not, and a guess could test the wrong one.
    rivals = [library.path for library in tied if library.platform == tied[0].platform]
    if not all(rival.samefile(rivals[0]) or filecmp.cmp(rival, rivals[0], shallow=False) for rival in rivals):
        listed = ", ".join(str(rival.relative_to(root)) for rival in rivals)
        raise NoLibrary(f"it holds more than one libtensorflow ({listed}); name the file to test")
    return tied[0] if tied else None


def dependencies(libraries: Iterable[NativeLibrary], folders: Sequence[Path] = ()) -> dict[str, NativeLibrary | None]:
    """Map each name that the libraries need, besides the C runtime, to its file, or to None if it is not shipped."""
    return dict(_each_dependency(libraries, folders))


def _each_dependency(
    libraries: Iterable[NativeLibrary], folders: Sequence[Path]
) -> Iterator[tuple[str, NativeLibrary | None]]:
    """Open them one at a time, since conda's builds need over a hundred. A name that is not found may come again."""
    found: dict[str, NativeLibrary | None] = {}
    pending = list(libraries)
    while pending:
        library = pending.pop()
        origin = library.path.parent
        own = [Path(entry.replace("$ORIGIN", str(origin))) for entry in library.search_path]
        for name in library.needed:
            if found.get(name) or GLIBC.fullmatch(name) or WINDOWS_RUNTIME.fullmatch(name) or re.search(r"[/\\]", name):
                continue
            files = (file_in(folder, name) for folder in (origin, *own, *folders) if not PYTHON_DLL.fullmatch(name))
            candidates = (open_native(file, library.platform) for file in files if file)
            # As the loaders do, pass over a file for another architecture.
            fitting = (each for each in candidates if each and each.platform == library.platform)
            found[name] = dependency = next(fitting, None)
            if dependency:
                pending.append(dependency)
            yield name, dependency


def searches_dependencies(platform: str) -> bool:
    """Whether a library's functions may lie in those that it needs. dlsym looks there, and GetProcAddress does not."""
    return not platform.startswith("windows")


def file_in(folder: Path, name: str) -> Path | None:
    """The file that a loader would take. That of Windows ignores case."""
    if os.path.exists(folder / name):
        return folder / name
    if name.lower().endswith((".dll", ".pyd")) and os.path.isdir(folder):
        return next((file for file in folder.iterdir() if file.name.lower() == name.lower()), None)
    return None
