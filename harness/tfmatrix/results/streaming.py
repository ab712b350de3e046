"""Reads a record a cell at a time, in a small part of the memory that parsing it whole takes."""

import codecs
import json
import re
from collections.abc import Callable, Iterator

from tfmatrix.results.compact import compact_cell
from tfmatrix.results.record import CellResult, Record

CHUNK = 1 << 20
SPACE = re.compile(r"[ \t\r\n]*")


def read_cell_by_cell(read: Callable[[int], bytes], compact: bool = False) -> Record | None:
    """None if anything is wrong with the file. Parsing it whole then says what."""
    text = _Text(read)
    members: list[str] = []
    cells: list[CellResult] = []
    try:
        for _ in text.items("{", "}"):
            name = text.value()
            text.expect(":")
            if name != '"cells"':
                members.append(f"{name}:{text.value()}")
                continue
            members.append('"cells":[]')
            cells.clear()
            for _ in text.items("[", "]"):
                cell = CellResult.model_validate_json(text.value())
                cells.append(compact_cell(cell) if compact else cell)
        text.expect("")
        record = Record.model_validate_json(f"{{{','.join(members)}}}")
    except (ValueError, RecursionError):
        return None
    record.cells += cells
    return record


class _Text:
    """JSON text, of which only the part being read is held."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._decode = read, codecs.getincrementaldecoder("utf-8")().decode
        self._held, self._at = "", 0

    def items(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each item of an object or an array, for the caller to read it."""
        self.expect(opening)
        if self._next() != closing:
            yield
            while self._next() == ",":
                self._at += 1
                yield
        self.expect(closing)

    def expect(self, mark: str) -> None:
        if self._next() != mark:
            raise ValueError(f"expected {mark}")
        self._at += len(mark)

    def value(self) -> str:
        self._next()
        while True:
            try:
                _, end = json.JSONDecoder().raw_decode(self._held, self._at)
            except json.JSONDecodeError:
                end = len(self._held)
            # A value that reaches the end of what is held may go on beyond it.
            if end < len(self._held):
                start, self._at = self._at, end
                return self._held[start:end]
            if not self._read_more():
                raise ValueError("cut short")

    def _next(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self._at = space.end() if (space := SPACE.match(self._held, self._at)) else self._at
            if self._at < len(self._held) or not self._read_more():
                return self._held[self._at : self._at + 1]

    def _read_more(self) -> bool:
        more = self._read(max(CHUNK, len(self._held) - self._at))
        self._held, self._at = self._held[self._at :] + self._decode(more, not more), 0
        return bool(more)
