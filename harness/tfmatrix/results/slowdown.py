"""When one timing of `conv` counts as slower than another.

A shared host's speed drifts by more than a real slowdown, so CPU times are compared as multiples of a yardstick that
was timed beside them. Without one the fastest runs are compared, since whatever else a machine does only adds time.
"""

from collections.abc import Callable, Mapping
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from tfmatrix.results.record import CellResult

# Two figures must both have grown by this share, in the geometric mean over the shapes.
LEAST_GROWTH = 0.15
# And by this many times the noisier timing's interquartile range: about four standard errors, over 40 turns.
RELATIVE_SPREAD_FACTOR = 0.8
# Without a yardstick, instead by this many times the gap from `best_ms` to `low_ms`, in the noisier of the two timings.
NOISE_FACTOR = 1.0
# The same for records that have only `median_ms`, where the noise is `spread_ms`.
LEAST_MEDIAN_GROWTH = 0.25
SPREAD_FACTOR = 2.0

HOST_FACTS = ("platform", "cpu", "cpus", "memory_gb", "gpu", "launcher")

Shape = dict[str, Any]


class Growth(NamedTuple):
    """Shares of the old time: 0.3 is 30% longer."""

    measured: float
    allowed: float

    @property
    def is_slowdown(self) -> bool:
        return self.measured > self.allowed


def why_unlike(old: CellResult, new: CellResult) -> str | None:
    """Why the two cells' times say nothing about each other. A fact that an older record lacks is passed over."""
    if not old.host or not new.host:
        return "a host is not recorded"
    facts = [(name, old.host[name], new.host[name]) for name in HOST_FACTS if name in old.host and name in new.host]
    facts.append(("device", old.device, new.device))
    if old.device_kind and new.device_kind:
        facts.append(("launcher", old.launcher, new.launcher))
    return next((f"{name} was {was} and is {now}" for name, was, now in facts if was != now), None)


def growth(old: Mapping[str, Any], new: Mapping[str, Any]) -> Growth | None:
    """From two sets of `conv` metrics. None if they have no timed shape in common."""
    yardsticks = [side["yardstick_ms"] for side in (old, new) if _is_time(side.get("yardstick_ms"))]
    is_same_yardstick = len(yardsticks) == 2 and old.get("yardstick") == new.get("yardstick")
    if is_same_yardstick and (pairs := _pairs(old, new, "relative", "median_ms")):
        overall = (1 + _growth(pairs, "median_ms")) * yardsticks[0] / yardsticks[1] - 1
        noise = _noise(pairs, lambda shape: _spread(shape, "relative_spread", "relative"))
        return Growth(min(_growth(pairs, "relative"), overall), max(LEAST_GROWTH, RELATIVE_SPREAD_FACTOR * noise))
    if pairs := _pairs(old, new, "best_ms", "low_ms"):
        noise = _noise(pairs, lambda shape: shape["low_ms"] / shape["best_ms"] - 1)
        measured = min(_growth(pairs, "best_ms"), _growth(pairs, "low_ms"))
        return Growth(measured, max(LEAST_GROWTH, NOISE_FACTOR * noise))
    if pairs := _pairs(old, new, "median_ms"):
        noise = _noise(pairs, _spread)
        return Growth(_growth(pairs, "median_ms"), max(LEAST_MEDIAN_GROWTH, SPREAD_FACTOR * noise))
    return None


def _growth(pairs: list[tuple[Shape, Shape]], figure: str) -> float:
    return geometric_mean(new[figure] / old[figure] for old, new in pairs) - 1


def _noise(pairs: list[tuple[Shape, Shape]], of_shape: Callable[[Shape], float]) -> float:
    """The median over the shapes, in the noisier of the two timings."""
    return max(median(map(of_shape, side)) for side in zip(*pairs, strict=True))


def _spread(shape: Shape, spread: str = "spread_ms", middle: str = "median_ms") -> float:
    return float(shape[spread] / shape[middle]) if _is_time(shape.get(spread)) else 0


def _pairs(old: Mapping[str, Any], new: Mapping[str, Any], *figures: str) -> list[tuple[Shape, Shape]]:
    before, after = _shapes(old, figures), _shapes(new, figures)
    return [(shape, after[name]) for name, shape in before.items() if name in after]


def _shapes(metrics: Mapping[str, Any], figures: tuple[str, ...]) -> dict[str, Shape]:
    shapes = metrics.get("shapes")
    return {
        str(shape.get("shape")): shape
        for shape in (shapes if isinstance(shapes, list) else [])
        if isinstance(shape, dict) and all(_is_time(shape.get(figure)) for figure in figures)
    }


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float) and 1e-12 < value < 1e12
