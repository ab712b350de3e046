"""The time of a sweep, of `--changed` and of the first verdict, and a redist's size, beside commit 0c6917d."""

import functools
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.bench import MATRIX, ON_CPU, ROOT, Bench, Result
from benchmarks.faults import published_crates
from tfmatrix.cache.entries import Cache
from tfmatrix.drivers.rust.project import SYS
from tfmatrix.results.record import Record

RELEASED = "0c6917d"
ONE_CELL, FIRST_VERDICT_RUNS = "--select=*/tf-2.18/cpu/c", 5
# TensorFlow.NET is left out. The benchmarks give it no feed, so each run would spend seconds on asking NuGet again.
WITH_NO_FEED = [f"--select=*/*/cpu/{name}" for name in ("c", "rust", "dotnet", "wheel", "python")]
VERDICT_LINE = re.compile(r"\[ *1/\d+\] pass")
EDITED_MATRIX = """\
libtensorflow: {tf: {conda: 2.18.0}}
bindings:
  c: {driver: python-cffi}
  checkout: {driver: rust-sys, path: checkout}
  published: {driver: rust-sys, version: 0.24.0}
"""


@dataclass
class Version:
    """One of the two versions of tfmatrix, with a warm cache."""

    cache: Path
    env: dict[str, str]
    # Of `--check=load` on the matrix.
    loaded: Record


@functools.cache
def _versions(bench: Bench) -> tuple[Path, Version, Version]:
    """Return the released matrix, and the released and the present version, which have both fetched and loaded it."""
    source = bench.folder / RELEASED
    subprocess.run(["git", "-C", ROOT, "archive", f"--output={source}.tar", RELEASED], check=True)
    shutil.unpack_archive(f"{source}.tar", source)
    matrix = bench.matrix("released.yaml", (source / "matrix.yaml").read_text())

    def warmed(cache: Path, **env: str) -> Version:
        env["TFMATRIX_CACHE"] = str(cache)
        bench.tfmatrix("fetch", matrix, ON_CPU, env=env)
        bench.tfmatrix("run", matrix, ON_CPU, "--check=load", f"--out=loaded-{cache.name}", env=env)
        return Version(cache, env, bench.record(f"loaded-{cache.name}"))

    # The released version has a cache of its own, so that neither takes the other's entries for damaged ones.
    old = warmed(Path(f"{Cache().root}-{RELEASED}"), PYTHONPATH=str(source / "harness"))
    assert not any(cell.inputs for cell in old.loaded.cells), f"it was not {RELEASED} that ran"
    return matrix, old, warmed(Cache().root)


def same_checks(bench: Bench) -> Iterator[Result]:
    matrix, old, new = _versions(bench)
    before = bench.tfmatrix("run", matrix, ON_CPU, "--out=old", env=old.env).seconds
    checks = {f"--check={check.name}" for cell in bench.record("old").cells for check in cell.checks}
    now = bench.tfmatrix("run", matrix, ON_CPU, *sorted(checks), "--out=new", env=new.env).seconds
    passed_before, passed = _passes(bench.record("old")), _passes(bench.record("new"))
    assert passed_before <= passed, f"no longer pass: {sorted(passed_before - passed)}"
    yield Result(
        f"the checks of {RELEASED} take at most 0.6 of its time",
        f"{now:.1f} s against {before:.1f} s for {len(passed)} and {len(passed_before)} passes: {now / before:.2f}",
        now <= 0.6 * before,
    )


def _passes(record: Record) -> set[tuple[str, str]]:
    return {(cell.id, check.name) for cell in record.cells for check in cell.checks if check.verdict == "pass"}


def only_what_changed(bench: Bench) -> Iterator[Result]:
    bench.tfmatrix("fetch", MATRIX, *WITH_NO_FEED)
    sweep = ("run", str(MATRIX), *WITH_NO_FEED, "--out=unchanged")
    whole = bench.tfmatrix(*sweep).seconds
    again = median(bench.tfmatrix(*sweep, "--changed").seconds for _ in range(5))
    ran = _bindings_that_ran(bench.record("unchanged"))
    yield Result(
        "--changed with nothing changed takes at most 5% of a warm sweep",
        f"{again:.1f} s against {whole:.1f} s: {again / whole:.1%}; it ran {', '.join(ran) or 'nothing'}",
        again <= 0.05 * whole and not ran,
    )

    checkout = Path(shutil.copytree(published_crates()[1][SYS].folder, bench.folder / "checkout"))
    matrix = bench.matrix("edited.yaml", EDITED_MATRIX)
    bench.tfmatrix("run", matrix, "--out=edited")
    with (checkout / "src/lib.rs").open("a") as file:
        file.write("pub fn edited() {}\n")
    seconds = bench.tfmatrix("run", matrix, "--out=edited", "--changed").seconds
    ran = _bindings_that_ran(bench.record("edited"))
    yield Result(
        "after an edit to one Rust checkout it runs only that binding's cells",
        f"of 3 bindings it ran {', '.join(ran) or 'nothing'}, in {seconds:.1f} s",
        ran == ["checkout"],
    )


def _bindings_that_ran(record: Record) -> list[str]:
    return sorted({cell.names.binding for cell in record.cells if not all(check.kept_from for check in cell.checks)})


def first_verdict(bench: Bench) -> Iterator[Result]:
    matrix, old, new = _versions(bench)
    # In turns, so that a slow moment of the host costs both.
    times = [[_seconds_to_first_verdict(bench, matrix, each) for each in (old, new)] for _ in range(FIRST_VERDICT_RUNS)]
    before, now = map(median, zip(*times, strict=True))
    measured = f"{now:.2f} s, and {before:.2f} s at {RELEASED}"
    yield Result("run on one cached cell prints its first verdict within 2 s", measured, now <= 2)


def _seconds_to_first_verdict(bench: Bench, matrix: Path, version: Version) -> float:
    command = [sys.executable, "-m", "tfmatrix", "run", str(matrix), ONE_CELL, f"--out=first-{version.cache.name}"]
    env, start = os.environ | version.env, time.monotonic()
    with subprocess.Popen(
        command, cwd=bench.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        has_verdict = any(map(VERDICT_LINE.match, process.stdout))
        seconds = time.monotonic() - start
        process.terminate()
        process.communicate()
    assert has_verdict, "the first check did not pass"
    return seconds


def redist_copies(bench: Bench) -> Iterator[Result]:
    _, old, new = _versions(bench)
    before, now = _own_megabytes(bench, old), _own_megabytes(bench, new)
    yield Result(
        "a redist leaves no second copy of its library in the cache",
        f"{min(now):.1f} to {max(now):.1f} MB of its own, and {min(before):.0f} to {max(before):.0f} MB at {RELEASED}",
        max(now) < 10,
    )


def _own_megabytes(bench: Bench, version: Version) -> list[float]:
    """For each redist, the size of the files of its entry and its driver that are no hard links to a fetched file."""
    fetched = _files_in([folder for folder in version.cache.iterdir() if folder.name not in ("builds", "runs")])
    sizes = []
    for cell in version.loaded.cells:
        if cell.driver == "dotnet-redist" and (build := cell.check("build")):
            log = (bench.folder / f"loaded-{version.cache.name}" / str(build.log)).read_text()
            (driver,), (output,) = re.findall(r"the driver is '?(.*?)'?\n", log), build.metrics["outputs"]
            files = _files_in([Path(driver).parent, Path(output).parent])
            sizes.append(sum(size for inode, size in files.items() if inode not in fetched) / 1e6)
    return sizes


def _files_in(folders: list[Path]) -> dict[int, int]:
    """The size of each file, by its inode."""
    paths = (os.path.join(parent, name) for folder in folders for parent, _, names in os.walk(folder) for name in names)
    return {stat.st_ino: stat.st_size for stat in map(os.lstat, paths)}
