"""The Rust drivers on real libraries. The large crate is compiled once, for these tests and for lint."""

import os
import re
import shutil
import subprocess
import sys
import uuid

import pytest

from dotnet_support import put_script_on_path
from support import (
    CONFORMANCE,
    ROOT,
    TF_2_13,
    TF_2_18,
    TF_2_22,
    compile_c,
    new_job,
    real_library,
    run_check,
    run_checks,
    stub_library,
    verdict,
)
from tfmatrix.checks.conformance import concurrency
from tfmatrix.checks.kernel_cases import CASES
from tfmatrix.drivers import program
from tfmatrix.drivers.rust import build as rust
from tfmatrix.drivers.rust import project as rust_project
from tfmatrix.graphs.builder import CPU
from tfmatrix.protocol.session import Step
from tfmatrix.registries.toolchains import toolchain
from tfmatrix.results.stops import Failed

CRATE = {"driver": "rust-tensorflow"}
# The crate passes `strings` only on a build whose empty tensors happen to be aligned.
ALIGNED_BUILD = {"conda": "2.18.0=cpu_h417b707_2"}
# Prints the address of the data of an empty string tensor that a session returns.
EMPTY_TENSOR_ADDRESS = """if True:
    import ctypes, sys
    from ctypes import byref, c_int64, c_void_p as pointer
    tf, TF_STRING = ctypes.CDLL(sys.argv[1]), 7
    def call(name, *arguments):
        function = getattr(tf, f"TF_{name}")
        function.restype = pointer
        return pointer(function(*arguments))
    status, graph, no_items, result = call("NewStatus"), call("NewGraph"), (c_int64 * 1)(0), pointer()
    empty = call("AllocateTensor", TF_STRING, no_items, 1, ctypes.c_size_t(0))
    node = call("NewOperation", graph, b"Const", b"empty")
    call("SetAttrType", node, b"dtype", TF_STRING)
    call("SetAttrTensor", node, b"value", empty, status)
    output = (pointer * 2)(call("FinishOperation", node, status), None)
    session = call("NewSession", graph, call("NewSessionOptions"), status)
    call("SessionRun", session, None, None, None, 0, output, byref(result), 1, None, 0, None, status)
    print(call("TensorData", result).value)"""
SHORT = {"conv": {"repeat": 3, "warmup": 1}}


def verdicts(outcomes):
    return {name: verdict(outcome.check) for name, outcome in outcomes.items()}


def unseen_library(folder):
    """A fake library that no run has built a driver for, with one file where the others have two."""
    exports = set(real_library(TF_2_18).description.exports) - {"TF_Version"}
    stub_library(folder / "fake", functions=sorted(exports), more=f'const char* unique = "{uuid.uuid4()}";')
    return {"path": "fake"}


def test_the_tensorflow_crate_trains_and_conforms(tmp_path):
    names = ["symbols", "build", "mnist", *CONFORMANCE]
    outcomes = run_checks(tmp_path, names, ALIGNED_BUILD, CRATE)
    assert verdicts(outcomes) == dict.fromkeys(names, "pass")
    assert outcomes["build"].check.metrics["installed"] == {"tensorflow": "0.21.0", "tensorflow-sys": "0.24.0"}
    assert outcomes["mnist"].check.metrics["placement"] == "RunMetadata"


def test_the_tensorflow_crate_runs_xla_a_custom_op_and_a_saved_model(tmp_path):
    names = ["xla", "custom-op", "saved-model"]
    outcomes = run_checks(tmp_path, names, TF_2_22, CRATE, checks={"xla": {"on_cpu": True}})
    assert verdicts(outcomes) == dict.fromkeys(names, "pass")


def test_the_tensorflow_crate_runs_conv_on_a_plugin(tmp_path):
    plugin = compile_c("fake_gpu_plugin.c", tmp_path / "libfake_gpu.so", f"-I{real_library(TF_2_22).include}", "-O3")
    check = run_check(tmp_path, "conv", TF_2_22, CRATE, {"plugin": {"path": str(plugin)}}, checks=SHORT)
    assert (verdict(check), check.metrics["device"][:5]) == ("pass", "GPU:0")


def test_the_crates_misaligned_read_of_an_empty_string_tensor_is_found(tmp_path, monkeypatch):
    monkeypatch.setenv("CARGO_PROFILE_DEV_DEBUG_ASSERTIONS", "false")
    outcome = run_checks(tmp_path, ["strings"], TF_2_22, CRATE)["strings"]
    assert verdict(outcome.check) == "fail undefined-behaviour"
    assert "slice::from_raw_parts requires the pointer to be aligned" in outcome.log


def test_a_graph_that_cannot_be_placed_gives_tensorflows_error_through_the_crate(tmp_path, monkeypatch):
    """As `concurrency` did on an H100, where its first run, which asks for RunMetadata, aborted the driver."""
    graph = concurrency.graph(CPU)
    CASES["lstm"].build(graph)
    monkeypatch.setattr(concurrency, "graph", lambda _: graph)
    outcome = run_checks(tmp_path, ["concurrency"], TF_2_22, CRATE, checks={"load": False})["concurrency"]
    assert verdict(outcome.check) == "fail kernel-missing", outcome.log


def test_the_crate_returns_the_error_of_a_concurrent_run_and_of_one_that_asks_for_metadata(tmp_path, monkeypatch):
    def leave_unfed(context):
        with context.driver() as session:
            session.open(concurrency.graph(CPU))
            with pytest.raises(Failed, match="must feed"):
                session.run_concurrently([Step({}, ["x0"])] * 2, 1)
            with pytest.raises(Failed, match="must feed"):
                session.run({}, ["x0"], prove=["x0"])

    monkeypatch.setattr(concurrency, "run", leave_unfed)
    assert verdict(run_check(tmp_path, "concurrency", TF_2_22, CRATE, checks={"load": False})) == "pass"


@pytest.mark.parametrize(("source", "aligned"), [(ALIGNED_BUILD, True), (TF_2_22, False)], ids=str)
def test_the_alignment_of_an_empty_tensor_is_fixed_by_the_build(source, aligned):
    library = real_library(source)
    command = [sys.executable, "-c", EMPTY_TENSOR_ADDRESS, library.lib / library.main]
    addresses = [int(subprocess.check_output(command, env={"LD_LIBRARY_PATH": str(library.lib)})) for _ in range(2)]
    assert addresses[0] % 4096 == addresses[1] % 4096
    assert (addresses[0] % 8 == 0) == aligned


def test_cargo_and_rustc_may_be_scripts(tmp_path, monkeypatch):
    with new_job() as job:
        cargo = toolchain(job, "rust").program
    for name in ("cargo", "rustc"):
        put_script_on_path(tmp_path / "shims", monkeypatch, name, f'exec "{cargo.with_name(name)}" "$@"')
    outcomes = run_checks(tmp_path, ["symbols", "build"], unseen_library(tmp_path), {"driver": "rust-sys"})
    assert verdicts(outcomes) == {"symbols": "pass", "build": "pass"}, outcomes["build"].log
    assert f"{tmp_path}/shims/cargo rustc" in outcomes["build"].log


def test_a_host_whose_rustc_finds_no_msvc_leaves_the_build_untested(tmp_path, monkeypatch):
    with new_job() as job:
        cargo = toolchain(job, "rust").program
    said = "note: the msvc targets depend on the msvc linker but `link.exe` was not found"
    fake_cargo = f"""[ "$1" = rustc ] && echo '{said}' && exit 101\nexec "{cargo}" "$@\""""
    monkeypatch.setenv("PATH", f"{cargo.parent}{os.pathsep}{os.environ['PATH']}")
    put_script_on_path(tmp_path / "fakes", monkeypatch, "cargo", fake_cargo)
    check = run_check(tmp_path, "build", unseen_library(tmp_path), {"driver": "rust-sys"})
    assert (verdict(check), "Build Tools for Visual Studio" in check.reason) == ("untested toolchain", True)


def test_one_more_library_compiles_only_the_driver(tmp_path):
    for driver in ("rust-tensorflow", "rust-sys"):
        assert verdict(run_check(tmp_path, "build", TF_2_18, {"driver": driver})) == "pass"
    outcome = run_checks(tmp_path, ["build"], unseen_library(tmp_path), CRATE)["build"]
    assert verdict(outcome.check) == "pass"
    assert set(re.findall(r"Compiling (\S+)", outcome.log)) - {"tfmatrix-protocol"} == {"tfmatrix-driver"}


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("driver", "version"),
    [("rust-sys", "0.21.0"), ("rust-sys", "0.22.1"), ("rust-tensorflow", "0.19.1"), ("rust-tensorflow", "0.20.0")],
)
def test_older_releases_conform(tmp_path, driver, version):
    names = ["symbols", "build", "mnist", *CONFORMANCE]
    outcomes = run_checks(tmp_path, names, ALIGNED_BUILD, {"driver": driver, "version": version})
    assert verdicts(outcomes) == dict.fromkeys(names, "pass"), outcomes["build"].log
    assert version in outcomes["build"].check.metrics["installed"].values()


@pytest.mark.heavy
def test_a_pinned_toolchain_builds_the_driver(tmp_path):
    outcomes = run_checks(tmp_path, ["build", "strings"], TF_2_13, {"driver": "rust-sys", "toolchain": "1.84"})
    assert verdict(outcomes["strings"].check) == "pass", outcomes["build"].log
    assert re.fullmatch(r"1\.84\.\d+ \(conda-forge\)", outcomes["build"].check.metrics["rust"])


@pytest.mark.heavy
@pytest.mark.parametrize("file", ["rust/src/main.rs", "rust-protocol/src/lib.rs"])
def test_lint_fails_on_what_only_clippy_objects_to(tmp_path, monkeypatch, file):
    bindings = shutil.copytree(ROOT / "bindings", tmp_path / "bindings")
    for module in (program, rust, rust_project):
        monkeypatch.setattr(module, "BINDINGS", bindings)
    with (bindings / file).open("a") as source:
        source.write("\npub fn one() -> u8 {\n    return 1;\n}\n")
    with new_job() as job, pytest.raises(Failed, match="unneeded `return`"):
        rust.lint(job)
