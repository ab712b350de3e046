"""Keeps declarations that have been read, so that cells and runs share the work."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tfmatrix.abi.model import Declarations
from tfmatrix.binaries import assembly, assembly_signatures
from tfmatrix.cache.entries import digest, sha256_of, tree_digest
from tfmatrix.cache.job import Job
from tfmatrix.drivers.rust import declarations

FILE = "declarations.json"


class Stored(NamedTuple):
    """Declarations in the cache. The file's place stands for its content, so a fingerprint need not parse it."""

    file: Path
    # What they were read from, as a result names it.
    source: str = ""

    def load(self) -> Declarations:
        return Declarations.model_validate_json(self.file.read_bytes()).model_copy(update={"source": self.source})


def stored(job: Job, key: object, read: Callable[[], Declarations], source: str = "") -> Stored:
    """Keep what `read` gives, which must depend on nothing but the key."""

    def write(folder: Path) -> None:
        (folder / FILE).write_text(read().model_dump_json(exclude_defaults=True), "utf-8")

    return Stored(job.cache.entry("declarations", (key, _readers()), write) / FILE, source)


def stored_by_content(job: Job, found: Declarations, source: str) -> Stored:
    return stored(job, digest(found.model_dump_json()), lambda: found, source)


@cache
def _readers() -> str:
    """A digest of the code that reads declarations."""
    others = [sha256_of(Path(str(module.__file__))) for module in (assembly, assembly_signatures, declarations)]
    return digest(tree_digest(Path(__file__).parent, frozenset({"__pycache__"})), others)
