"""Shrinks the cells of a record in place. One of 10,000 cells has 160,000 checks, and must fit in one process.

Afterwards a check's metrics are read-only, and equal hosts and libraries are one object.
"""

from collections.abc import ItemsView, Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from tfmatrix.results.record import CellResult, CheckResult, LibraryIdentity

REMEMBERED = 1024


class PackedMetrics(Mapping[str, Any]):
    """Held as JSON, and parsed at each use."""

    __slots__ = ("_json",)

    def __init__(self, json: bytes) -> None:
        self._json = json

    def __getitem__(self, name: str) -> Any:
        return self._parsed()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parsed())

    def __len__(self) -> int:
        return len(self._parsed())

    def items(self) -> ItemsView[str, Any]:
        return self._parsed().items()

    def _parsed(self) -> dict[str, Any]:
        metrics: dict[str, Any] = from_json(self._json)
        return metrics


_metrics = lru_cache(REMEMBERED)(PackedMetrics)
_host = lru_cache(REMEMBERED)(from_json)
_library = lru_cache(REMEMBERED)(LibraryIdentity.model_validate_json)


def compact_cell(cell: CellResult) -> CellResult:
    for check in cell.checks:
        compact_check(check)
    share_facts(cell)
    share_field_names(cell)
    return cell


def compact_check(check: CheckResult) -> CheckResult:
    if not isinstance(check.metrics, PackedMetrics):
        check.metrics = _metrics(to_json(check.metrics))
        share_field_names(check)
    return check


def share_facts(cell: CellResult) -> None:
    cell.host = _host(to_json(cell.host))
    cell.libtensorflow = cell.libtensorflow and _library(cell.libtensorflow.model_dump_json())


def share_field_names(model: BaseModel) -> None:
    """Each pydantic model has its own two tables of field names, which are most of its size. All then count as set."""
    plain, names = _tables_of(type(model))
    fields = plain()
    for name, value in vars(model).items():
        setattr(fields, name, value)
    object.__setattr__(model, "__dict__", vars(fields))
    object.__setattr__(model, "__pydantic_fields_set__", names)


@cache
def _tables_of(kind: type[BaseModel]) -> tuple[type, set[str]]:
    """The instances of a plain class share one table."""
    return type(kind.__name__, (), {}), set(kind.model_fields)
