"""Compares results with a reference computed without TensorFlow."""

import numpy as np

from tfmatrix.diagnosis.causes import finding
from tfmatrix.graphs.builder import CPU, Array
from tfmatrix.results.stops import Failed

CPU_TOLERANCE = 1e-4
# TF32 keeps 10 bits of each of a product's two factors, so a product is within 2 * 2**-11 of its value.
ACCELERATOR_TOLERANCE = 1e-3
# Rounding the factors and the result to 10 bits gives up to 1e-3, and some kernels round their partial sums too.
FLOAT16_TOLERANCE = 5e-3
PIECE = 1 << 16


def tolerance(device: str) -> float:
    return CPU_TOLERANCE if device == CPU else ACCELERATOR_TOLERANCE


def relative_error(got: Array, expected: Array) -> float:
    """The largest difference over the largest expected magnitude, so that one wrong element shows."""
    got, expected = got.reshape(-1), expected.reshape(-1)
    # A piece at a time, which stays in the processor's cache. NumPy's max, unlike Python's, keeps a NaN.
    pieces = ((widened(got[at : at + PIECE]), widened(expected[at : at + PIECE])) for at in range(0, got.size, PIECE))
    with np.errstate(invalid="ignore"):
        peaks = np.array([(np.abs(a - b).max(), np.abs(b).max()) for a, b in pieces]).reshape(-1, 2)
        difference, magnitude = peaks.max(axis=0, initial=0)
        return float(difference / (magnitude or 1))


def require_close(what: str, got: Array, expected: Array, device: str) -> float:
    """Return the relative error, or fail if it is over the limit. Integers, booleans and strings must be equal."""
    if expected.dtype.kind in "iubO" or got.dtype.kind == "O":
        require_equal(what, got, expected)
        return 0
    return require_within(what, got, expected, tolerance(device))


def require_within(what: str, got: Array, expected: Array, limit: float) -> float:
    """Return the relative error, or fail if it is over the limit."""
    require_shape(what, got, expected)
    error = relative_error(got, expected)
    # Written so that NaN fails.
    if not error <= limit:
        got, expected = widened(got), widened(expected)
        worst = np.unravel_index(np.argmax(np.abs(got - expected)), got.shape)
        message = f"{what} differs from the reference by a relative error of {error:.2g}"
        evidence = [f"at {tuple(map(int, worst))}: got {got[worst]:.8g}, expected {expected[worst]:.8g}"]
        raise Failed(finding("wrong-numbers", message, evidence, wanted=f"at most {limit:g}", found=f"{error:.2g}"))
    return error


def require_equal(what: str, got: Array, expected: Array) -> None:
    require_shape(what, got, expected)
    # Python's own values compare exactly across types, and slowly.
    common = got.dtype if got.dtype == expected.dtype else object
    wrong = np.flatnonzero(got.astype(common) != expected.astype(common))
    if wrong.size:
        place = tuple(map(int, np.unravel_index(wrong[0], got.shape)))
        wanted, found = _shown(expected.item(place)), _shown(got.item(place))
        message = f"{what} is wrong in {wrong.size} of {got.size} elements"
        evidence = [f"at {place}: got {found}, expected {wanted}"]
        raise Failed(finding("wrong-numbers", message, evidence, wanted=wanted, found=found))


def require_shape(what: str, got: Array, expected: Array) -> None:
    if got.shape != expected.shape:
        message = f"{what} has the wrong shape"
        raise Failed(finding("wrong-numbers", message, wanted=str(expected.shape), found=str(got.shape)))


def widened(values: Array) -> Array:
    """The values as float64 or complex128."""
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def _shown(value: object) -> str:
    return f"{value[:40]!r} ({len(value)} bytes)" if isinstance(value, bytes) else str(value)
