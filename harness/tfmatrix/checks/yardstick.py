"""Measures the host beside conv's runs, to tell a slower library from a slower or busy host.

The yardstick is a fixed piece of arithmetic.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from tfmatrix.devices.host import threads

# Times are comparable only between runs that give the same name.
NAME = f"matmul 64, NumPy {np.__version__}"
PIECES_PER_THREAD = 4
# Many of a scheduler's time slices, and several of the 16 ms ticks in which Windows counts a thread's time.
SHARE_SECONDS = 0.1
# A reading stands for the host's present state for so long.
FRESH_SECONDS = 0.5

# When the last reading ended, and the share that it gave.
_last_reading: tuple[float, float] | None = None


def cpu_share() -> float:
    """Return the share of a core that one running thread gets: near 1 on a quiet host, however many cores it has."""
    global _last_reading
    start, used_before = time.perf_counter(), time.thread_time()
    while (elapsed := time.perf_counter() - start) < SHARE_SECONDS:
        pass
    _last_reading = start + elapsed, min(1.0, (time.thread_time() - used_before) / elapsed)
    return _last_reading[1]


def recent_cpu_share() -> float:
    """As `cpu_share`, but take the reading that has just been made, if one has: one cell's `conv` follows another's."""
    if _last_reading and time.perf_counter() - _last_reading[0] < FRESH_SECONDS:
        return _last_reading[1]
    return cpu_share()


@contextmanager
def yardstick() -> Iterator[Callable[[], float]]:
    """Yield a function that runs the arithmetic on every core, for some milliseconds, and returns its seconds."""
    # Too small for BLAS to start threads of its own, which would spin on into the timed runs.
    matrices = np.ones((100, 64, 64), "f4")

    def piece(_: int) -> None:
        for _ in range(2):
            matrices @ matrices

    def measure() -> float:
        start = time.perf_counter()
        list(pool.map(piece, range(PIECES_PER_THREAD * threads())))
        return time.perf_counter() - start

    with ThreadPoolExecutor(threads()) as pool:
        yield measure
