"""Which earlier results `run --changed` keeps, once their inputs have been compared."""

import pytest

from run_support import HOST_FACTS, cell_of, only, record_of
from support import CFFI, TF_2_18, write_matrix
from tfmatrix.matrix.load import load_cells
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CheckResult
from tfmatrix.sweep.changed import EarlierResults
from tfmatrix.sweep.plan import new_record

NAMES = ("fetch", "symbols", "build", "load", "mnist", "conv")
PASSES = dict.fromkeys(NAMES, "pass")


@pytest.fixture
def keep(tmp_path):
    def keep(verdicts=PASSES, differ=(), host=HOST_FACTS, edit=lambda cell: None):
        """The new cell's result, and the checks that are left to run."""
        matrix = {"libtensorflow": {"tf": TF_2_18}, "bindings": {"b": CFFI}, "checks": only(*NAMES)}
        (cell,) = load_cells(write_matrix(tmp_path, matrix))
        old = cell_of(cell.id, verdicts, device="CPU:0")
        for check in old.checks:
            check.fingerprint = "given-made"
        edit(old)
        earlier = EarlierResults(record_of(old), [cell])
        for asked in earlier.to_confirm():
            same = [name for name in asked.earlier.fingerprints if name not in differ]
            answer = CheckReport(check=CheckResult(name="fetch", verdict="untested"), host=host, confirmed=same)
            earlier.accept(cell.id, answer)
        record = new_record(record_of().run, [cell], [])
        todo = earlier.keep_in(record)
        return record.cells[0], [name for each in todo for name in each.checks]

    return keep


def kept(cell):
    return [check.name for check in cell.checks if check.kept_from]


@pytest.mark.parametrize(
    ("differ", "expected", "todo"),
    [
        ([], list(NAMES), []),
        (["mnist"], ["fetch", "symbols", "build", "load", "conv"], ["fetch", "build", "load", "mnist"]),
        (["build"], ["fetch", "symbols"], ["fetch", "build", "load", "mnist", "conv"]),
        (["fetch"], [], list(NAMES)),
    ],
)
def test_a_check_with_new_inputs_runs_with_its_gates_and_a_gate_with_all_after_it(keep, differ, expected, todo):
    cell, left = keep(differ=differ)
    assert (kept(cell), left) == (expected, todo)
    assert {check.obstacle for check in cell.checks if not check.kept_from} <= {"unfinished"}


def test_nothing_is_kept_from_another_kind_of_host(keep):
    cell, left = keep(host=HOST_FACTS | {"cpu": "another processor"})
    assert (kept(cell), left, cell.host) == ([], list(NAMES), {})


@pytest.mark.parametrize(
    ("verdict", "fingerprint", "is_kept"),
    [
        ("fail", "given-made", True),
        ("untested hardware", "given-made", True),
        ("untested registry", "given-made-unmade", True),
        ("untested registry", "given-made", False),
        ("error", "given-made", False),
        ("pass", None, False),
    ],
)
def test_only_a_result_that_the_same_inputs_would_give_again_is_kept(keep, verdict, fingerprint, is_kept):
    cell, _ = keep(
        PASSES | {"mnist": verdict}, edit=lambda old: setattr(old.check("mnist"), "fingerprint", fingerprint)
    )
    assert ("mnist" in kept(cell)) == is_kept


def test_blocked_checks_are_kept_only_with_the_failure_that_blocked_them(keep):
    def block(old):
        for check in old.checks[3:]:
            check.verdict, check.obstacle, check.blocked_by, check.fingerprint = "untested", "blocked", "build", None

    assert keep(PASSES | {"build": "fail"}, edit=block)[1] == []
    assert kept(keep(PASSES | {"build": "fail"}, ["build"], edit=block)[0]) == ["fetch", "symbols"]


def test_a_gate_that_the_earlier_run_lacked_is_run_with_all_after_it(keep):
    cell, _ = keep({name: "pass" for name in NAMES if name != "load"})
    assert kept(cell) == ["fetch", "symbols", "build"]


def test_a_result_that_is_kept_again_has_the_date_on_which_it_ran(keep):
    cell, _ = keep(edit=lambda old: setattr(old.check("conv"), "kept_from", "2025-05-05T00:00:00+00:00"))
    assert [check.kept_from[:10] for check in cell.checks[-2:]] == ["2026-01-01", "2025-05-05"]
