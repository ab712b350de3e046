"""Gets the headers of a cell's library: its own, those that the matrix names, or those of its release's wheel."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from packaging.version import InvalidVersion, Version

from tfmatrix.abi.c_source import UnreadableSource
from tfmatrix.abi.headers import read_headers
from tfmatrix.abi.stored import Stored, stored, stored_by_content
from tfmatrix.binaries.locate import C_HEADER
from tfmatrix.cache.job import Job
from tfmatrix.libraries.library import Library
from tfmatrix.registries.wheel_index import Wheel, request_name
from tfmatrix.registries.wheels import find_wheel, newest_wheel, unpacked_wheel
from tfmatrix.results.stops import Failed, Untested

# Every release has this wheel, and its headers serve every platform.
WHEEL, NIGHTLY_WHEEL, WHEEL_PLATFORM = "tensorflow-cpu", "tf-nightly-cpu", "linux-x86_64"
ADVICE = f"Name the folder that holds its {C_HEADER} with `checks: {{abi: {{headers: FOLDER}}}}`"


class Headers(NamedTuple):
    declarations: Stored
    # The borrowed wheel, if the run is locked and the lock file does not name it.
    unpinned: str = ""


def provide_headers(job: Job, library: Library, folder: Path | None) -> Headers:
    key = ("headers", library.root, library.origin, folder)
    return job.once(key, Headers, lambda: _of_folder(job, library, folder) if folder else _of_library(job, library))


def _of_folder(job: Job, library: Library, folder: Path) -> Headers:
    if not (folder / C_HEADER).is_file():
        raise Untested("unconfigured", f"{folder} has no {C_HEADER}. Correct the check's `headers`")
    try:
        return Headers(stored_by_content(job, read_headers(folder, library.description.platform), str(folder)))
    except UnreadableSource as error:
        raise Untested("unconfigured", f"the headers in {folder} cannot be read: {error}") from None


def _of_library(job: Job, library: Library) -> Headers:
    def read(include: Path, source: str) -> Stored:
        # The folder is a cache entry, whose name stands for its content.
        return stored(job, (include, platform), lambda: read_headers(include, platform), source)

    platform, lack = library.description.platform, "has no C headers"
    if library.description.c_headers:
        try:
            return Headers(read(library.include, "the library's own"))
        except UnreadableSource as error:
            lack = f"has headers that cannot be read ({error})"
    try:
        wheel, is_unpinned = _wheel_of_release(job, library.description.version or library.declared_version)
        source = f"borrowed from the wheel of {wheel.name} {wheel.version}, since the library {lack}"
        found = read(unpacked_wheel(job, wheel) / "tensorflow/include", source)
    except (Failed, Untested, UnreadableSource) as error:
        obstacle = error.obstacle if isinstance(error, Untested) else None
        reason = f"{library.origin} {lack}, and those of its release's wheel cannot be had: {error}. {ADVICE}"
        raise Untested(obstacle or "unconfigured", reason) from None
    return Headers(found, wheel.file_name if is_unpinned else "")


def _wheel_of_release(job: Job, version: str | None) -> tuple[Wheel, bool]:
    """Return the wheel, and whether the run is locked without it."""
    try:
        release = Version(version or "")
    except InvalidVersion:
        raise Untested("unconfigured", "its release is not known") from None
    if release.local or release.dev == 0:
        raise Untested("unconfigured", f"{version} is no published release")
    requirements = [f"{NIGHTLY_WHEEL if release.is_devrelease else WHEEL}=={release}"]
    if not release.is_prerelease:
        # Some releases, such as 2.16.0, never had a wheel. A patch release does not change the C API.
        requirements.append(f"{WHEEL}=={release.major}.{release.minor}.*")
    pinned = [
        each for each in requirements if job.policy.pinned("pypi", request_name([each], WHEEL_PLATFORM, "any Python"))
    ]
    # A lock file from before this check has no such wheel, and must keep working. Nothing of the wheel is run.
    is_unpinned = job.policy.pins is not None and not job.policy.recording and not pinned
    find: Callable[[Job, str, str], Wheel] = newest_wheel if is_unpinned else find_wheel
    first, *others = pinned or requirements
    try:
        return find(job, first, WHEEL_PLATFORM), is_unpinned
    except (Failed, Untested):
        if not others:
            raise
        return find(job, others[0], WHEEL_PLATFORM), is_unpinned
