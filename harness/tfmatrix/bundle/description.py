"""What a bundle says of its sweep, in a form with no secret, and with paths that fit wherever it is unpacked."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tfmatrix.bundle.file_tree import FileTree
from tfmatrix.cache.carried import Carried, file_of
from tfmatrix.matrix.cells import Cell
from tfmatrix.results.record import Run
from tfmatrix.sweep.setups import MatrixHider
from tfmatrix.system.files import write_atomically
from tfmatrix.system.secrets import SecretHider

DESCRIPTION_FILE = "bundle.json"
# Stands for the folder that the bundle is unpacked in.
ROOT = "{bundle}"


class Description(BaseModel):
    # What each of its runs starts from. It has the selection, and the hash by which a merge knows the matrix.
    run: Run
    # Every cell of the matrix, so that the record can say which were left out.
    cells: list[Cell]
    # The ids of the selected cells, and of those among them that must run even if the matrix calls them optional.
    held: list[str]
    required: list[str]
    carried: list[Carried]


def encode(description: Description, tree: FileTree) -> bytes:
    """The description's file. The paths of what the tree holds become places in the bundle."""
    hider, plain = MatrixHider(), SecretHider()

    def placed(text: str) -> str | None:
        path = Path(text)
        if path.is_absolute() and (tree.entry_of(path) or path in tree.outside):
            return f"{ROOT}/{tree.place_of(path)}"
        return None

    def cell_data(cell: Cell) -> Any:
        data = cell.model_dump(mode="json", exclude_unset=True)
        # Only here, since the library, device and binding are the keys of what is carried, and are not read.
        data["options"] = _with_texts(data["options"], lambda text: placed(text) or text)
        return hider.data(data)

    def carried_data(carried: Carried) -> Any:
        outcome = _with_texts(carried.outcome, lambda text: placed(text) or plain.text(text))
        return {"key": hider.data(carried.key), "outcome": outcome}

    data = description.model_dump(mode="json", exclude={"cells", "carried"})
    data |= {"cells": list(map(cell_data, description.cells)), "carried": list(map(carried_data, description.carried))}
    return json.dumps(data).encode()


def open_bundle(root: Path) -> Description:
    """Read an unpacked bundle's description, and put what it carries where a run looks for it."""

    def here(text: str) -> str:
        return f"{root}{text.removeprefix(ROOT)}" if text.startswith(f"{ROOT}/") else text

    data = _with_texts(json.loads((root / DESCRIPTION_FILE).read_bytes()), here)
    description = Description.model_validate_json(json.dumps(data), context={"folder": root})
    for carried in description.carried:
        write_atomically(file_of(root, carried.key), carried.model_dump_json())
    return description


def _with_texts(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with each of its strings changed. The names of its members stay."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {name: _with_texts(each, change) for name, each in value.items()}
    return [_with_texts(each, change) for each in value] if isinstance(value, Iterable) else value
