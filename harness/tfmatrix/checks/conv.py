"""conv: check and time Conv2D on the layer shapes of ResNet-50. This module has the way for a CPU."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from tfmatrix.checks import conv_accelerator, yardstick
from tfmatrix.checks.context import Context
from tfmatrix.checks.conv_layers import BATCH, LAYERS, Layer, figures, total_gflops
from tfmatrix.checks.numbers import CPU_TOLERANCE, require_close
from tfmatrix.devices.host import threads
from tfmatrix.graphs.builder import CPU, FLOAT, INT32, Array, Graph
from tfmatrix.matrix.check_options import ConvOptions
from tfmatrix.protocol.session import Session
from tfmatrix.results.slowdown import LEAST_GROWTH, SPREAD_FACTOR

FEWEST_ROUNDS, ROUNDS = 5, 10
# Two thirds of the spread that a comparison's least threshold allows for over all the rounds, since a few turns
# understate their spread.
SURE_SPREAD = LEAST_GROWTH / SPREAD_FACTOR * 2 / 3
# Left alone, glibc gives a large output back to the kernel after some runs and not others, and the page faults of the
# next one take as long as its convolution.
KEEP_FREED_MEMORY = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}
# .NET would otherwise compile the driver's busiest methods again, on another thread and during the timed runs.
COMPILE_ONCE = {"DOTNET_TieredCompilation": "0"}


class Measured(NamedTuple):
    output: Array
    first_seconds: float
    corners: list[Array]
    seconds: list[float]
    # The yardstick's seconds before and after each turn, and each turn's mean time as a multiple of them.
    yardsticks: list[float]
    relative: list[float]


def graph() -> Graph:
    """Build a Conv2D for each layer, whose data is staged once so that timed runs copy nothing in."""
    g = Graph(CPU)
    for layer in LAYERS:
        name = layer.name
        area: dict[str, Any] = {"dtypes": [FLOAT, FLOAT], "shared_name": name}
        feeds = g.placeholder(f"{name}/image", [-1] * 4), g.placeholder(f"{name}/filters", [-1] * 4)
        g.add("Stage", f"{name}/stage", *feeds, **area)
        held = g.add("StagePeek", f"{name}/held", g.constant(f"{name}/first", 0), **area)
        strides = [1, layer.stride, layer.stride, 1]
        conv = g.float_op("Conv2D", f"{name}/conv", held, f"{held}:1", strides=strides, padding="SAME")
        # Fetching the last pixel lets a timed run be checked, without copying the whole output.
        begin = g.constant(f"{name}/begin", [BATCH - 1, layer.out_side - 1, layer.out_side - 1, 0])
        size = g.constant(f"{name}/size", [1, 1, 1, layer.filters])
        g.float_op("Slice", f"{name}/corner", conv, begin, size, Index=INT32)
    return g


def run(context: Context) -> None:
    # Only while no driver runs, or threads that the library leaves spinning would pass for a busy host.
    share_before = yardstick.recent_cpu_share()
    if context.cell.device.is_cpu:
        with context.driver(variables=KEEP_FREED_MEMORY | COMPILE_ONCE) as session:
            session.open(graph())
            measured = _measure(session, context.cell.options.conv)
        share_after = yardstick.cpu_share()
        # The references are computed last, since their BLAS threads would compete with the timed runs.
        context.metrics |= _metrics(measured) | {"retimed_requests": session.retimed_requests}
    else:
        conv_accelerator.run(context)
        share_after = yardstick.cpu_share()
    context.metrics |= {"threads": threads(), "cpu_share": round(fmean([share_before, share_after]), 2)}


def _metrics(measured: list[Measured]) -> dict[str, Any]:
    shapes = [_judge(layer, each) for layer, each in zip(LAYERS, measured, strict=True)]
    return {
        "gflops": total_gflops(shapes),
        "tolerance": CPU_TOLERANCE,
        "shapes": shapes,
        "timed_runs": len(measured[0].seconds),
        "yardstick": yardstick.NAME,
        "yardstick_ms": float(np.median([time for each in measured for time in each.yardsticks])) * 1e3,
    }


def _measure(session: Session, options: ConvOptions) -> list[Measured]:
    measured = [_warm_up(session, layer, options.warmup) for layer in LAYERS]
    may_stop_early = "repeat" not in options.model_fields_set
    with yardstick.yardstick() as measure:
        for turn in np.array_split(range(options.repeat), min(ROUNDS, options.repeat)):
            # The layers take turns, so that a busy moment of the host costs each a few runs and none all of them.
            for layer, each in zip(LAYERS, measured, strict=True):
                _time_turn(session, layer, len(turn), each, measure)
            if may_stop_early and is_sure([each.relative for each in measured]):
                break
    return measured


def is_sure(relative: Sequence[Sequence[float]]) -> bool:
    """Whether the turns so far, by layer, give a figure that is as sure as a comparison of two runs needs."""
    if (rounds := len(relative[0])) < FEWEST_ROUNDS:
        return False
    low, middle, high = np.percentile(relative, [25, 50, 75], axis=1)
    # The error of a median falls with the square root of the number of turns.
    return bool(np.mean((high - low) / middle) <= SURE_SPREAD * (rounds / ROUNDS) ** 0.5)


def _time_turn(session: Session, layer: Layer, runs: int, measured: Measured, measure: Callable[[], float]) -> None:
    before = measure()
    # The first run of a turn only refills the processor's caches.
    result = session.run({}, [f"{layer.name}/corner"], repeat=runs + 1)
    seconds, around = result.seconds[1:], [before, measure()]
    measured.corners.append(result.values[0])
    measured.seconds.extend(seconds)
    measured.yardsticks.extend(around)
    measured.relative.append(fmean(seconds) / fmean(around))


def _warm_up(session: Session, layer: Layer, runs: int) -> Measured:
    name, (image, filters) = layer.name, layer.data()
    session.run({f"{name}/image": image, f"{name}/filters": filters}, [], [f"{name}/stage"])
    first = session.run({}, [f"{name}/conv"], prove=[f"{name}/conv"])
    session.run({}, [f"{name}/corner"], repeat=runs)
    return Measured(first.values[0], first.seconds[0], [], [], [], [])


def _judge(layer: Layer, measured: Measured) -> dict[str, Any]:
    expected = layer.expected()
    error = require_close(f"Conv2D {layer.name}", measured.output, expected, CPU)
    for corner in measured.corners:
        require_close(f"the timed Conv2D {layer.name}", corner, expected[-1:, -1:, -1:], CPU)
    low, median, high = map(float, np.percentile(measured.relative, [25, 50, 75]))
    row = figures(layer, BATCH, measured.seconds, measured.first_seconds, error)
    return row | {"relative": median, "relative_spread": high - low}
