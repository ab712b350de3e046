"""Checks that share a driver process prove what they would alone."""

import pytest

from run_support import only
from support import CFFI, HOST, TF_2_18, TF_2_22, fake_driver, new_job, stub_library, sweep, verdict, write_matrix
from tfmatrix.checks.runner import run_check_once
from tfmatrix.matrix.load import load_cells

PAIR = ("eager", "concurrency")


def matrix_for(binding, names, **more):
    return {"libtensorflow": {"tf": TF_2_18}, "bindings": {"b": binding}, "checks": only(*names), **more}


def faulty(*fault):
    return fake_driver(*fault) | {"supports": "all"}


def run_shared(folder, binding, names=PAIR, **more):
    """Each check's report, and how many drivers were started."""
    launcher = ["sh", "-c", 'echo start >> "$0"; exec "$@"', str(folder / "trace")]
    matrix = matrix_for(binding, names, platforms={HOST: {"launcher": launcher}}, **more)
    (cell,) = load_cells(write_matrix(folder, matrix))
    with new_job() as job:
        reports = {name: run_check_once(cell, name, job.cache, job.run_id, share=True) for name in names}
    return reports, (folder / "trace").read_text().count("start")


def verdicts(reports):
    return [verdict(report.check) for report in reports.values()]


def test_each_check_has_its_own_evidence_and_exit_shares_only_with_load(tmp_path):
    sharing = ("strings", "eager", "graph", "concurrency", "memory")
    reports, starts = run_shared(tmp_path, CFFI, ("exit", "load", *sharing))
    assert (set(verdicts(reports)), starts) == ({"pass"}, 2)
    assert "shared by load, exit." in reports["exit"].log
    assert (reports["load"].device, reports["exit"].device) == (None, "CPU:0")
    for name in sharing:
        report = reports[name]
        assert '"op":"load"' in report.log and "exited with 0" in report.log
        assert report.libtensorflow.version == "2.18.0" and report.check.fingerprint
        assert ('"op":"eager"' in report.log) == (name == "eager")
        assert ('"op":"run_concurrently"' in report.log) == (name == "concurrency")
        assert report.device == (None if name == "graph" else "CPU:0")


def test_a_driver_with_a_placement_log_and_no_graphs_shares_too(tmp_path):
    for fault, graph in (("placement-log", "pass"), ("builds-no-graphs", "n/a")):
        (folder := tmp_path / fault).mkdir()
        reports, starts = run_shared(folder, faulty(fault), ("strings", "graph", "concurrency"))
        assert (verdicts(reports), starts) == (["pass", graph, "pass"], 1)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("ignores-attributes", ["fail wrong-numbers", "pass"]),
        ("segfault", ["pass", "fail driver-crashed"]),
        ("crashes-on-exit", ["fail driver-crashed", "fail driver-crashed"]),
        ("crashes-on-exit-after-eager", ["fail driver-crashed", "pass"]),
    ],
)
def test_a_failure_is_that_of_the_check_which_fails_alone(tmp_path, fault, expected):
    reports, _ = run_shared(tmp_path, faulty(fault))
    assert verdicts(reports) == expected
    assert not any(report.check.flipped_from for report in reports.values())


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("crashes-on-exit", ["fail driver-crashed", "untested blocked"]),
        ("complains-on-exit", ["pass", "fail unclean-exit"]),
        ("leaves-a-child", ["pass", "fail unclean-exit"]),
        ("wrong-version", ["fail version-mismatch", "untested blocked"]),
    ],
)
def test_load_and_exit_each_fail_as_they_would_alone(tmp_path, fault, expected):
    assert verdicts(run_shared(tmp_path, faulty(fault), ("load", "exit"))[0]) == expected


@pytest.mark.parametrize(
    ("at", "names", "expected"),
    [
        ("load", ("load", "exit"), ["fail driver-crashed", "untested blocked"]),
        ("exit", ("load", "exit"), ["pass", "fail driver-crashed"]),
        ("run", ("memory", "concurrency"), ["fail driver-crashed", "pass"]),
    ],
)
def test_a_crash_in_a_driver_that_had_done_nothing_else_gets_no_second_try(tmp_path, at, names, expected):
    reports, _ = run_shared(tmp_path, faulty("crashes-once", at, tmp_path / "crashed"), names)
    assert verdicts(reports) == expected


def test_load_ends_its_own_driver_where_the_binding_does_not_support_exit(tmp_path):
    reports, _ = run_shared(tmp_path, fake_driver("crashes-once", "exit", tmp_path / "crashed"), ("load", "exit"))
    assert verdict(reports["load"].check) == "fail driver-crashed"


def test_memory_is_measured_before_another_check_has_freed_any(tmp_path):
    reports, _ = run_shared(tmp_path, faulty("leaks-into-freed-memory"), ("eager", "memory"))
    assert verdicts(reports) == ["pass", "fail memory-leak"]


def test_the_sample_op_and_the_saved_models_share_and_a_users_op_does_not(tmp_path):
    names, wheel = ("eager", "custom-op", "saved-model"), {"libtensorflow": {"tf": TF_2_22}}
    reports, _ = run_shared(tmp_path, CFFI, names, **wheel)
    assert verdicts(reports) == ["pass"] * 3
    assert all("shared by eager, saved-model, custom-op." in each.log for each in reports.values())

    (folder := tmp_path / "own").mkdir()
    own = only(*names) | {"custom-op": {"binary": reports["custom-op"].check.metrics["file"]}}
    reports, _ = run_shared(folder, CFFI, names, checks=own, **wheel)
    assert reports["custom-op"].check.metrics["loaded"] and "shared by" not in reports["custom-op"].log


def test_a_check_that_ends_before_it_needs_the_driver_costs_the_others_nothing(tmp_path):
    checks = only("mnist", *PAIR) | {"mnist": {"data": "nowhere"}}
    reports, starts = run_shared(tmp_path, CFFI, ("mnist", *PAIR), checks=checks)
    assert (verdicts(reports), starts) == (["error bad-input", "pass", "pass"], 1)


def test_a_library_that_one_check_maps_fails_that_check(tmp_path):
    other = stub_library(tmp_path / "other") / "lib/libtensorflow.so.2"
    reports, _ = run_shared(tmp_path, faulty("a-late-library", other))
    assert verdicts(reports) == ["pass", "fail wrong-library-loaded"]


def test_an_error_that_is_logged_once_per_process_is_found_for_each_check(tmp_path):
    line = "E0000 Loaded runtime CuDNN library: 8.1.0 but source was compiled with: 8.6.0."
    reports, _ = run_shared(tmp_path, faulty("complains-once", line), ("strings", "concurrency"))
    assert [[each.severity for each in report.check.findings] for report in reports.values()] == [["warning"]] * 2


def test_a_known_failure_runs_alone_and_the_rest_still_share(tmp_path):
    known = [{"cells": "*/*/*/*", "check": "eager", "cause": "wrong-numbers"}]
    reports, starts = run_shared(tmp_path, faulty("ignores-attributes"), ("strings", *PAIR), known_failures=known)
    assert (verdicts(reports), starts) == (["pass", "fail wrong-numbers", "pass"], 2)


def test_a_failure_that_does_not_repeat_alone_makes_the_cell_flaky(tmp_path):
    run = sweep(tmp_path, matrix_for(faulty("segfault-after-eager"), PAIR), "--jobs=1")
    check = run.checks("b")["concurrency"]
    assert (run.code, check["verdict"], run.cell("b")["flaky"]) == (0, "pass", True)
    assert check["flipped_from"].startswith("fail in a shared driver, driver-crashed")
    assert "It passed alone" in (run.out / check["log"]).read_text()
