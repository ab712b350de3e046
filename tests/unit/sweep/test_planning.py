"""Dividing a matrix among machines and workers."""

import json
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from run_support import only, wait_until
from support import CFFI, TF_2_18, write_matrix
from tfmatrix.cli import COMMANDS, main
from tfmatrix.errors import UsageError
from tfmatrix.matrix.load import load_cells
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CheckResult
from tfmatrix.sweep.dispatch import Dispatcher, WorkerGroup
from tfmatrix.sweep.plan import new_record, new_run, plan_hash
from tfmatrix.sweep.recorder import Recorder
from tfmatrix.sweep.workers import remote_specs

LINUX, WINDOWS = "linux-x86_64", "windows-x86_64"
MATRIX = {
    "platforms": [LINUX, WINDOWS],
    "libtensorflow": dict.fromkeys("wxyz", TF_2_18),
    "devices": {"cpu": {}, "gpu": {"cuda": {"pypi": "auto"}}},
    "bindings": dict.fromkeys("abc", CFFI),
    "checks": only("fetch", "cuda", "build", "load", "mnist", "conv"),
}


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def matrix(tmp_path):
    return write_matrix(tmp_path, MATRIX)


def listed(*arguments):
    return invoke("list", *arguments).stdout.split()


@pytest.mark.parametrize("total", [1, 3, 6])
def test_shards_divide_the_cells_and_keep_each_library_whole(matrix, total):
    shards = [listed(matrix, "--shard", f"{n}/{total}") for n in range(1, total + 1)]
    assert sorted(id for shard in shards for id in shard) == sorted(listed(matrix))
    counts = [len({id.split("/")[1] for id in shard}) for shard in shards]
    assert sum(counts) == 4 and max(counts) - min(counts) <= 1


@pytest.mark.parametrize(
    "arguments",
    [
        *(["--shard", text] for text in ("0/3", "4/3", "2", "a/b", "1/0", "", "-1/2")),
        ["--part", "*/nope/*/*"],
        ["--shards", "2"],
        ["--github", "--runner", "*/tpu=big"],
        ["--github", "--runner", "*/gpu"],
    ],
    ids=str,
)
def test_a_bad_division_is_refused(matrix, arguments):
    result = invoke("list", matrix, *arguments)
    assert (result.exit_code, result.stdout, result.stderr.startswith("--")) == (2, "", True)


def test_githubs_jobs_cover_each_cell_once_on_a_runner_that_fits(matrix):
    printed = invoke("list", matrix, "--github", "--shards", 2, "--runner", "windows-*/gpu=a10, mine").stdout
    jobs = json.loads(printed)["include"]
    assert printed.count("\n") == 1 and len({job["name"] for job in jobs}) == 8
    covered = [id for job in jobs for id in listed(matrix, "--part", job["part"], "--shard", job["shard"])]
    assert sorted(covered) == sorted(listed(matrix))
    assert {(job["platform"], job["device"]): job["runner"] for job in jobs} == {
        (LINUX, "cpu"): ["ubuntu-24.04"],
        (LINUX, "gpu"): ["self-hosted", "linux", "x64", "gpu"],
        (WINDOWS, "cpu"): ["windows-2025"],
        (WINDOWS, "gpu"): ["a10", "mine"],
    }


def test_the_plan_is_the_same_in_any_checkout_and_layout(tmp_path):
    def plan(name, text):
        (tmp_path / name).mkdir()
        return plan_hash(write_matrix(tmp_path / name, text.replace("HERE", str(tmp_path / name))))

    text = "libtensorflow: {a: {path: ../a}, b: {path: ~/b}, c: {path: HERE/c}}\nbindings: {c: {driver: python-cffi}}\n"
    assert (
        plan("a", text) == plan("é", f"# a comment\n{text}".replace("\n", "\r\n")) != plan("c", text.replace("../", ""))
    )


@pytest.mark.parametrize(
    "spec", ["", "nonsense", "socket=host", "socket=127.0.0.1:0", "0*popen", "2*socket=127.0.0.1:1"]
)
def test_a_bad_worker_is_refused(spec):
    with pytest.raises(UsageError, match="--tx"):
        remote_specs([spec])


def simulate(cells, groups, seed, lost=None):
    """Return each start of a check, with its group and what else was running.

    Checks end in a random order. The group `lost` is removed after its first build.
    """
    dispatcher, chance, running, starts = Dispatcher(cells), random.Random(seed), [], []
    for group in groups:
        dispatcher.add_group(group)

    def has_free_worker(group):
        return sum(busy_group is group for busy_group, _ in running) < group.workers

    while True:
        for take in (dispatcher.take, dispatcher.take_timed):
            for group in groups:
                while has_free_worker(group) and (planned := take(group)):
                    starts.append((group, planned, list(running)))
                    running.append((group, planned))
        if not running:
            return starts
        group, planned = running.pop(chance.randrange(len(running)))
        dispatcher.finish(group, planned)
        if group is lost and planned.check == "build":
            dispatcher.remove_group(group)
            groups = [each for each in groups if each is not group]


@pytest.mark.parametrize("seed", range(10))
def test_each_check_runs_once_after_its_gates_on_a_machine_that_fits(matrix, seed):
    cells = {cell.id: cell for cell in load_cells(matrix)}
    lost = WorkerGroup("local", LINUX, gpu=False)
    groups = [
        WorkerGroup("local", LINUX, gpu=False, workers=3),
        lost,
        WorkerGroup("gpu-host", LINUX, gpu=True),
        WorkerGroup("windows-host", WINDOWS, gpu=False),
    ]
    begun = set()
    for group, planned, running in simulate(list(cells.values()), groups, seed, lost):
        cell = cells[planned.cell_id]
        ended = begun - {other for _, other in running}
        assert planned not in begun and all((cell.id, gate) in ended for gate in cell.blockers(planned.check))
        assert group.platform == cell.platform and (group.gpu or not cell.device.cuda or cell.platform == WINDOWS)
        beside = [other.check for other_group, other in running if other_group.machine == group.machine]
        assert "conv" not in beside and not (planned.check == "conv" and beside)
        begun.add(planned)
    assert len(begun) == sum(len(cell.checks) for cell in cells.values())


def test_cells_whose_gpu_is_lost_are_not_excused_by_a_machine_without_one(matrix):
    cells = [cell for cell in load_cells(matrix) if cell.platform == LINUX]
    without_gpu, with_gpu = WorkerGroup("local", LINUX, gpu=False), WorkerGroup("gpu-host", LINUX, gpu=True)
    starts = simulate(cells, [without_gpu, with_gpu], seed=0, lost=with_gpu)
    assert {group for group, planned, _ in starts if "/gpu/" in planned.cell_id} == {with_gpu}


def test_a_library_is_fetched_by_one_worker_while_the_other_computes(matrix):
    dispatcher = Dispatcher([cell for cell in load_cells(matrix) if cell.platform == LINUX])
    group = WorkerGroup("local", LINUX, gpu=True, workers=2)
    dispatcher.add_group(group)
    slow_fetch, quick_fetch = dispatcher.take(group), dispatcher.take(group)
    slow_library = slow_fetch.cell_id.split("/")[1]
    assert (slow_fetch.check, quick_fetch.check) == (
        "fetch",
        "fetch",
    ) and f"/{slow_library}/" not in quick_fetch.cell_id
    dispatcher.finish(group, quick_fetch)
    meanwhile = []
    for _ in range(12):
        meanwhile.append(dispatcher.take(group))
        dispatcher.finish(group, meanwhile[-1])
    assert "mnist" in {planned.check for planned in meanwhile}
    assert not any(f"/{slow_library}/" in planned.cell_id for planned in meanwhile)


def test_no_worker_waits_for_a_driver_that_another_is_sharing(matrix):
    cells = {cell.id: cell for cell in load_cells(matrix) if cell.platform == LINUX and cell.device.is_cpu}
    for cell in cells.values():
        cell.checks = ["fetch", "build", "load", "mnist", "dtypes", "eager", "memory"]
    ahead = {}
    for _, planned, running in simulate(list(cells.values()), [WorkerGroup("local", LINUX, False, workers=4)], seed=1):
        if cells[planned.cell_id].sharing_driver_with(planned.check):
            first = ahead.setdefault(planned.cell_id, planned)
            assert first == planned or first not in [other for _, other in running]
    assert ahead.keys() == cells.keys()


@pytest.mark.parametrize("seed", range(5))
def test_no_worker_waits_for_an_op_that_a_shared_driver_is_building(matrix, seed):
    cells = {cell.id: cell for cell in load_cells(matrix) if cell.platform == LINUX and cell.device.is_cpu}
    for cell in cells.values():
        cell.checks = ["fetch", "build", "load", "mnist", "custom-op"]
    builders = {}
    for _, planned, running in simulate(list(cells.values()), [WorkerGroup("local", LINUX, False, workers=4)], seed):
        if planned.check in ("mnist", "custom-op"):
            builder = builders.setdefault(cells[planned.cell_id].names.library, planned)
            assert builder == planned or builder not in [other for _, other in running]
    assert len(builders) < len(cells)


def test_a_driver_that_starts_slowly_goes_first_of_its_library(tmp_path):
    bindings = {"c": {"driver": "python-cffi"}, "python": {"driver": "python-tensorflow"}}
    matrix = {"libtensorflow": {"tf": {"pypi": "tensorflow-cpu==2.22.0"}}, "bindings": bindings}
    dispatcher = Dispatcher(load_cells(write_matrix(tmp_path, matrix)))
    dispatcher.add_group(group := WorkerGroup("local", LINUX, gpu=False))
    assert dispatcher.take(group).cell_id.endswith("/python")


def test_a_large_record_is_not_saved_after_every_check_yet_no_check_waits_for_the_next(tmp_path, matrix, monkeypatch):
    cells, saves, clock = load_cells(matrix), [], [0.0]

    def slow_write(record, _):
        clock[0] += 0.01
        saves.append(sum(check.verdict == "pass" for cell in record.cells for check in cell.checks))

    monkeypatch.setattr("tfmatrix.sweep.recorder.write_record", slow_write)
    monkeypatch.setattr("tfmatrix.sweep.recorder.time", SimpleNamespace(monotonic=lambda: clock[0]))
    recorder = Recorder(new_record(new_run(matrix, []), cells, []), tmp_path, lambda *_: None)
    recorder.expect(cells)
    checks = [(cell.id, name) for cell in cells for name in cell.checks]
    for cell_id, name in checks:
        recorder.accept(cell_id, CheckReport(check=CheckResult(name=name, verdict="pass")))
    wait_until(lambda: saves[-1] == len(checks))
    assert saves[0] == 1 and len(saves) < len(checks) / 2


def test_list_and_every_help_load_neither_pytest_nor_numpy(matrix):
    calls = [["--help"], ["list", str(matrix), "--github"], *([name, "--help"] for name in COMMANDS)]
    program = f"""if True:
        import sys
        from tfmatrix.cli import main
        for call in {calls}:
            main(call, standalone_mode=False)
            assert not {{"pytest", "numpy"}} & set(sys.modules), call
        import tfmatrix.cli.running
        assert "numpy" not in sys.modules, "the controller"
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
