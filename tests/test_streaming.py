"""Reading a large record a cell at a time gives what parsing it whole gives."""

import io
import json
import tracemalloc

import pytest

from fakes.fake_runs import every_state, many_cells, saved
from tfmatrix.results import streaming
from tfmatrix.results.files import read_record
from tfmatrix.results.record import Record


def read(text):
    return streaming.read_cell_by_cell(io.BytesIO(text.encode()).read, compact=True)


@pytest.mark.parametrize("chunk", [1, 7, 1 << 20])
@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"sort_keys": True, "separators": (",", ":")}], ids=str)
def test_any_layout_is_read_wherever_the_chunks_end(monkeypatch, chunk, layout):
    monkeypatch.setattr(streaming, "CHUNK", chunk)
    record = every_state()
    record.cells[5].checks[0].metrics["note"] = 'naïve ✓ "cells": [ }'
    text = json.dumps(record.model_dump(), ensure_ascii=False, **layout)
    assert read(text) == record and json.loads(read(text).model_dump_json()) == json.loads(text)


def test_a_file_that_is_cut_short_or_goes_on_is_never_a_record():
    text = many_cells(2).model_dump_json()
    spoilt = [text[:end] for end in (*range(0, len(text), 97), len(text) - 2, len(text) - 1)]
    spoilt += [text + "{}", text.replace('"cells":[', '"cells":[,'), text.replace('"cells"', '"other"'), f"[{text}]"]
    assert [each for each in spoilt if read(each)] == []


def test_a_large_record_takes_far_less_memory_and_its_checks_stay_apart():
    def held_by(parse):
        tracemalloc.start()
        record = parse(text)
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return record, held

    text = many_cells(300).model_dump_json()
    (_, whole), (record, shrunk) = held_by(Record.model_validate_json), held_by(read)
    assert shrunk < 0.35 * whole
    record.cells[1].checks[0].log = "mine"
    assert [cell.checks[0].log == "mine" for cell in record.cells[:3]] == [False, True, False]


def test_metrics_that_are_shared_cannot_be_changed_and_a_caller_gets_plain_ones(tmp_path):
    folder = saved(many_cells(300), tmp_path)
    with pytest.raises(TypeError):
        read_record(folder, compact=True).cells[0].checks[0].metrics["version"] = "mine"
    assert {type(check.metrics) for cell in read_record(folder).cells for check in cell.checks} == {dict}
