"""The table of drivers: what each can and cannot do. `drivers/` has the code that builds them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# The types that a binding may lack. The checks' own graphs need the others.
OPTIONAL_DTYPES = (
    *("float16", "bfloat16", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "uint8", "uint16", "uint32", "uint64"),
)


@dataclass(frozen=True)
class DriverTraits:
    # It can load a C API that lies in a Python extension, which leaves the interpreter's symbols to its process.
    python_hosted: bool = False
    # It can be built for Windows on a Linux host: it needs no compiler, or brings its own.
    cross_built: bool = False
    # It installs the library's wheel, so it has no cell with a library from elsewhere.
    needs_wheel: bool = False
    # It adds nothing to the C API, so a failure that it shares is not the binding's.
    is_reference: bool = False
    # Its process takes seconds to start, so its cells are begun before the others of their library.
    starts_slowly: bool = False
    # The checks that the binding has no API for, each with the reason. They are n/a.
    lacks_checks: Mapping[str, str] = field(default_factory=dict)
    # NumPy's names, and "bfloat16", of the types that the binding cannot represent.
    lacks_dtypes: tuple[str, ...] = ()


TRAITS = {
    "python-cffi": DriverTraits(python_hosted=True, cross_built=True, is_reference=True),
    "python-wheel": DriverTraits(),
    "python-tensorflow": DriverTraits(python_hosted=True, cross_built=True, needs_wheel=True, starts_slowly=True),
    "rust-sys": DriverTraits(),
    "rust-tensorflow": DriverTraits(),
    "dotnet-redist": DriverTraits(),
    "dotnet-tensorflow": DriverTraits(
        lacks_checks={"custom-op": "TensorFlow.NET has no call that loads an op library"},
        lacks_dtypes=("float16", "bfloat16", "complex64", "complex128"),
    ),
    # The user's program may be a Python one, and its build may have its own compiler.
    "command": DriverTraits(python_hosted=True, cross_built=True),
}
