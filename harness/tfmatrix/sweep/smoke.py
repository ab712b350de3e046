"""Takes one cell through the probes and its declared checks, one at a time, and says how each went."""

from collections.abc import Callable, Iterator
from functools import partial

from tfmatrix.checks.context import Context
from tfmatrix.checks.registry import run_check
from tfmatrix.checks.smoke import PROBES
from tfmatrix.matrix.cells import Cell
from tfmatrix.matrix.check_options import DECLARED_CHECKS
from tfmatrix.provision.cache import Cache
from tfmatrix.provision.job import Job
from tfmatrix.results.stops import Stop
from tfmatrix.sweep.reaper import own_run

# Nothing can be tried after one of these has failed.
FIRST_STEPS = {
    "fetch": "",
    "build": "Make `build` exit with 0 and leave the program that `run` names.",
    "load": "Read a request a line, write and flush a reply a line to the file $TFMATRIX_REPLIES, keep the library "
    "loaded, and exit with 0 when the input ends.",
}


def smoke(cell: Cell, timeout: float, say: Callable[[str], None]) -> int:
    """The exit code."""
    cache, verdicts = Cache(), set()
    cache.require_usable()
    say(cell.id)
    with own_run(cache, "smoke") as run_id:
        for name, rule, attempt in _steps(cell):
            job = Job(cache, run_id, name, transfers=cell.options.fetch)
            try:
                attempt(Context(cell, job, timeout))
                say(f"  {'ok':<9}{name}")
            except Stop as stop:
                verdicts.add(stop.verdict)
                say(f"  {stop.verdict:<9}{name}{f': {stop.reason}' if stop.reason else ''}")
                for line in _advice(stop, rule, job.log.text):
                    say(f"{'':<11}{line}")
                if name in FIRST_STEPS:
                    break
    return 1 if "fail" in verdicts else 3 if verdicts - {"n/a"} else 0


def _steps(cell: Cell) -> Iterator[tuple[str, str, Callable[[Context], None]]]:
    yield from ((name, rule, partial(run_check, name)) for name, rule in FIRST_STEPS.items())
    yield from ((probe.name, probe.rule, probe.run) for probe in PROBES)
    further = [name for name in cell.checks if name in ("symbols", *DECLARED_CHECKS)]
    yield from ((name, "", partial(run_check, name)) for name in further)


def _advice(stop: Stop, rule: str, log: str) -> Iterator[str]:
    for each in stop.findings:
        yield f"{each.cause}: {each.message}"
        yield from (f"| {line}" for line in each.evidence if line != each.message)
    if stop.findings:
        yield from [line for line in log.splitlines() if line.startswith(("> ", "< "))][-2:]
        yield f"fix: {stop.findings[0].fix}"
    if rule and stop.verdict == "fail":
        yield f"rule: {rule}"
