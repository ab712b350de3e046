"""The real Python driver with one fault injected: `fake_driver.py FAULT [ARGUMENT]`."""

import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from array import array
from pathlib import Path

sys.dont_write_bytecode = True
sys.path.insert(0, str(Path(__file__).parents[2] / "bindings/python"))

from tfmatrix_driver.driver import Driver  # noqa: E402
from tfmatrix_driver.protocol import DTYPES, read_strings, write_strings  # noqa: E402

FAULT, ARGUMENT = sys.argv[1], sys.argv[-1]
INT64, HOARD = 9, []
# All but float32, int32, int64 and strings.
LACKED_TYPES = set(DTYPES) - {1, 3, 7, 9}
WRONG_CODES = {"TF_NOT_FOUND": "TF_OUT_OF_RANGE", "TF_OUT_OF_RANGE": "TF_NOT_FOUND", "TF_DATA_LOSS": None}
PLAUSIBLE = {"protocol": 1, "version": "2.18.0", "run_metadata": True, "devices": ["/device:CPU:0"]}


def scale(path, factor, count=None):
    values = array("f", Path(path).read_bytes())
    for index in range(count or len(values)):
        values[index] *= factor
    Path(path).write_bytes(values)


def spoil(node):
    """Loses control inputs, cuts integers to 32 bits and strings at a NUL, and takes an unknown rank for a scalar."""
    node["control_inputs"] = []
    faults = {
        "int": lambda value: ctypes.c_int32(value).value,
        "string": lambda value: value.partition("\0")[0],
        "shape": lambda value: value or [],
    }
    for attr in node["attrs"]:
        if attr["kind"] in faults and not attr["is_list"]:
            attr["values"] = list(map(faults[attr["kind"]], attr["values"]))


def uses_type(message, numbers):
    tensors = [each for key in ("feeds", "inputs", "outputs") for each in message.get(key, []) if type(each) is dict]
    attrs = [attr for node in message.get("nodes", []) for attr in node["attrs"] if attr["kind"] == "type"]
    return not numbers.isdisjoint(
        [*(each["dtype"] for each in tensors), *(n for each in attrs for n in each["values"])]
    )


def is_first_time():
    """Whether no earlier process of this driver has asked."""
    seen = Path(ARGUMENT).exists()
    Path(ARGUMENT).touch()
    return not seen


def before(request):
    match FAULT, request["op"]:
        case "another-library", "load":
            request["library"] = ARGUMENT
        case "an-extra-library", "load":
            ctypes.CDLL(ARGUMENT)
        case "a-late-library", "run":
            ctypes.CDLL(ARGUMENT)
        case "segfault", "run":
            ctypes.string_at(0)
        case "segfault-after-eager" | "crashes-on-exit-after-eager", "eager":
            HOARD.append(request)
        case "segfault-after-eager", "run" if HOARD:
            ctypes.string_at(0)
        case "complains-once", "run" if not HOARD:
            HOARD.append(request)
            print(ARGUMENT, flush=True)
        case "crashes-once", op if op == sys.argv[2] and is_first_time():
            ctypes.string_at(0)
        case "leaks-into-freed-memory", "eager":
            # An allocator keeps what was freed, and a later leak then fills it without growing the process.
            HOARD.append(None)
        case "leaks-into-freed-memory", "run" if None not in HOARD:
            HOARD.extend(Path(feed["path"]).read_bytes() for feed in request["feeds"])
        case "quits", "run":
            sys.exit(0)
        case "hangs", "run":
            # One descendant leaves the process group and its parent, another drops its environment.
            subprocess.run(["sh", "-c", f"setsid sleep 600 & echo $! > '{ARGUMENT}'"])
            bare = subprocess.Popen(["/bin/sleep", "600"], env={})
            with open(ARGUMENT, "a") as pids:
                print(bare.pid, os.getpid(), file=pids)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            time.sleep(600)
        case "floods", "load":
            while True:
                sys.stdout.write("noise " * 10_000)
        case "kills-its-worker", "run":
            Path(ARGUMENT).write_text(str(os.getpid()))
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        case "unpins", "open":
            graph = Path(request["graph"])
            graph.write_bytes(graph.read_bytes().replace(b"/device:GPU:0", b"/device:CPU:0"))
        case "drops-config", "open":
            Path(request["config"]).write_bytes(b"")
        case "no-evidence", "run":
            request["trace"] = None
        case "leaks", "run":
            HOARD.extend(Path(feed["path"]).read_bytes() for feed in request["feeds"])
        case "c-strings", "run":
            for feed in request["feeds"]:
                write_strings(feed["path"], [each.partition(b"\0")[0] for each in read_strings(feed["path"])])
        case "int64-through-double", "run":
            for path in (Path(feed["path"]) for feed in request["feeds"] if feed["dtype"] == INT64):
                path.write_bytes(array("q", [min(int(float(x)), 2**63 - 1) for x in array("q", path.read_bytes())]))
        case "scalars-as-vectors", "run":
            for feed in request["feeds"]:
                feed["shape"] = feed["shape"] or [1]
        case "ignores-attributes", "eager":
            request["attrs"] = [each for each in request["attrs"] if each["kind"] != "int"]
        case "ignores-index", "run":
            for fetch in request["fetches"]:
                fetch["index"] = 0
        case "ignores-targets", "run" | "run_concurrently":
            for run in request.get("runs", [request]):
                run["targets"] = [name for name in run["targets"] if name == "reset"]
        case "faulty-setters", "build_graph":
            for node in request["nodes"]:
                spoil(node)
        case "lacks-dtypes", _ if uses_type(request, LACKED_TYPES):
            sys.exit("the binding has no such type")
        case "leaves-a-child", "load":
            subprocess.Popen(["/bin/sleep", "600"])
        case "chatty", _:
            print('{"id": 1, "status": "error"}\nE0000 Unable to register cuFFT factory', flush=True)


def after(request, reply):
    fetched = [fetch["path"] for fetch in request.get("fetches", [])]
    match FAULT, request["op"]:
        case "one-percent-off", "run":
            for path in fetched:
                scale(path, 1.01)
        case "one-wrong-element", "run":
            for path in fetched:
                scale(path, -1, count=1)
        case "nan", "run":
            for path in fetched:
                scale(path, float("nan"), count=1)
        case "writes-nothing", "run":
            for path in fetched:
                os.unlink(path)
        case "short-tensor", "run":
            for path in fetched:
                os.truncate(path, 2)
        case "invented-times", "run":
            reply["seconds"] = [1000.0] * request["repeat"]
        case "understated-times", "run":
            reply["seconds"] = [1e-9] * request["repeat"]
            time.sleep(0.02)
        case "delayed-reply", "run" if request["repeat"] > 1 and not HOARD:
            # As on a busy host, once.
            HOARD.append(request)
            time.sleep(1.5)
        case "skips-repeats", "run":
            reply["seconds"] = reply["seconds"][:1]
        case "wrong-version", "load":
            reply["version"] = "2.99.0"
        case "wrong-id", _:
            reply["id"] = 99
        case "newer-protocol", "load":
            reply["protocol"] = 2
        case "placement-log", "load":
            reply["run_metadata"] = False
        case "swallows-errors", "run":
            reply["status"] = "ok"
        case "cuts-errors", "run" if reply["status"] == "error":
            reply["message"] = reply["message"][:256]
        case "lacks-dtypes", _ if uses_type(reply, LACKED_TYPES):
            sys.exit("the binding has no such type")
        case "faulty-getters", "build_graph" if request["read"] and request["read"]["kind"] == "bool":
            reply["values"] = [True] * len(reply["values"])
        case "faulty-codes", _ if reply["status"] == "error":
            reply["error_code"] = WRONG_CODES.get(reply["error_code"], reply["error_code"])
        case "refuses-functions", "build_graph" if request["nodes"][-1]["op"] == "PartitionedCall":
            reply["status"] = "unsupported"
        case "builds-no-graphs", "load":
            del reply["graphs"]
        case "eager-elsewhere", "eager":
            reply["devices"] = ["/device:GPU:0"] * len(reply["devices"])


def main():
    driver = Driver(compiled=False)
    if FAULT == "one-thread":
        driver.run_concurrently = lambda request: {"results": list(map(driver.run, request["runs"]))}
    with open(os.environ["TFMATRIX_REPLIES"], "w") as replies:
        for line in sys.stdin:
            request = json.loads(line)
            before(request)
            reply = {"id": request["id"], "status": "ok"}
            if FAULT == "unsupported":
                reply["status"] = "unsupported"
            elif FAULT == "plausible-ok" or (FAULT == "loads-then-ok" and request["op"] != "load"):
                reply |= PLAUSIBLE | {"outputs": [], "seconds": [1e-9]}
            elif FAULT != "ok":
                reply |= driver.answer(request)
            after(request, reply)
            print("}{ nonsense" if FAULT == "nonsense" else json.dumps(reply), file=replies, flush=True)
    if FAULT == "complains-on-exit":
        print("free(): invalid pointer", file=sys.stderr)
    if FAULT == "crashes-on-exit" or (FAULT == "crashes-on-exit-after-eager" and HOARD):
        os.abort()
    if FAULT == "crashes-once" and sys.argv[2] == "exit" and is_first_time():
        os.abort()


main()
