"""What `tfmatrix run` does with its arguments. Apart from the command, so that `--help` imports none of it."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import click
from rich.console import Console

from tfmatrix.cache.entries import Cache
from tfmatrix.cache.policy import Policy, load_policy
from tfmatrix.devices.host import threads
from tfmatrix.errors import UsageError
from tfmatrix.matrix.cells import Cell, choose
from tfmatrix.matrix.load import load_cells
from tfmatrix.report import changes
from tfmatrix.report.folder import output_folder
from tfmatrix.report.rendering import load_compiled_templates
from tfmatrix.report.terminal import Progress, make_console, print_summary
from tfmatrix.results.compare import check_mapping
from tfmatrix.results.files import read_record, results_file
from tfmatrix.results.judgement import judge
from tfmatrix.results.kept_baseline import kept_baseline, next_baseline
from tfmatrix.results.record import RESULTS_FILE, Record, Run
from tfmatrix.results.wording import plural
from tfmatrix.sweep import resume
from tfmatrix.sweep.changed import EarlierResults
from tfmatrix.sweep.plan import Shard, cells_left_out, new_record, new_run, plan_with_libraries, planned, share_of
from tfmatrix.sweep.recorder import Recorder
from tfmatrix.sweep.sweep import Sweep, stop_signals_as_interrupts
from tfmatrix.sweep.workers import remote_specs
from tfmatrix.upstream.ranges import Ranges

# How reproduce commands begin. nox sets it, since `tfmatrix` is then not on the user's PATH.
INVOCATION_VARIABLE = "TFMATRIX_INVOCATION"
# Where reproduce commands write, so that pasting one does not replace the report that it came from.
REPRODUCE_OUT = "reports/reproduce"
# A job can hold a gigabyte of library and a compiler.
MOST_DEFAULT_JOBS = 8


@dataclass
class RunOptions:
    matrix: Path
    select: Sequence[str]
    checks: Sequence[str]
    require: Sequence[str]
    jobs: int | None
    out: Path
    keep: bool
    resume: bool
    rerun_failed: bool
    baseline: Path | None
    mapping: dict[str, str]
    part: Sequence[str]
    shard: str | None
    tx: Sequence[str]
    offline: bool
    locked: bool
    lock_file: Path | None
    libraries: dict[str, str] = field(default_factory=dict, kw_only=True)
    changed: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.mapping and not self.baseline:
            raise UsageError("--map goes with --baseline.")
        if self.keep and self.tx:
            raise UsageError("--keep cannot reach the caches of --tx workers. Run it on the machine that builds.")
        if self.changed and (self.resume or self.rerun_failed):
            raise UsageError("--changed starts a new run, and --resume and --rerun-failed continue one. Choose one.")
        if self.rerun_failed and not (self.out / RESULTS_FILE).exists():
            raise UsageError(f"--rerun-failed: there is no run in {self.out}. Give its folder as --out.")

    @property
    def continues(self) -> bool:
        """Whether the run in the output folder is taken up again."""
        return (self.resume or self.rerun_failed) and (self.out / RESULTS_FILE).exists()

    def load_cells(self) -> list[Cell]:
        return load_cells(self.matrix, self._ranges.expand, self.libraries)

    def load_policy(self) -> Policy:
        return load_policy(self.matrix, self.offline, self.locked, self.lock_file)

    def new_run(self) -> Run:
        run = new_run(self.matrix, self.checks)
        run.ranges, run.plan = self._ranges.found, plan_with_libraries(run.plan, self.libraries)
        return run

    @cached_property
    def _ranges(self) -> Ranges:
        earlier = read_record(self.out).run.ranges if self.continues else {}
        return Ranges(offline=self.offline, pins=self.load_policy().pins, earlier=earlier, fetches=True)

    @property
    def reproduce(self) -> list[str]:
        command = [*shlex.split(os.environ.get(INVOCATION_VARIABLE, "tfmatrix run")), str(self.matrix)]
        command += ["--out", REPRODUCE_OUT, *(f"--library={name}={text}" for name, text in self.libraries.items())]
        if self.lock_file:
            return [*command, "--lock-file", str(self.lock_file)]
        return [*command, "--locked"] if self.locked else command


def run(options: RunOptions) -> int:
    all_cells = options.load_cells()
    cells, record = _plan(options, all_cells)
    baseline, mapping = _baseline_and_mapping(options)
    if baseline:
        check_mapping(mapping, [cell.id for cell in baseline.cells], [cell.id for cell in all_cells])
    sweep, console = _prepare_sweep(options), make_console()

    with stop_signals_as_interrupts(), output_folder(options.out, record.cells) as folder, sweep.started():
        progress = Progress(console, sweep.folder / "activity")
        fresh = not options.continues
        if fresh:
            recorder = Recorder(record, options.out, progress.finished)
            todo = _keep_unchanged(options.out, record, cells, sweep, console) if options.changed else cells
        else:
            selects = bool(options.select or options.part or options.shard)
            record = resume.earlier_record(options.out, record.run, cells, selects)
            recorder = Recorder(record, options.out, progress.finished)
            resumption = resume.take_up(recorder, all_cells, cells, options.resume, options.rerun_failed)
            console.print(f"run {record.run.id}: looking for inputs that have changed")
            sweep.confirm(resumption)
            todo = resumption.cells_to_do()
            console.print(f"run {record.run.id}: {len(todo)} of its {len(record.cells)} cells to do")
        record.run.baseline, record.run.mapping = baseline.run.id if baseline else None, mapping
        with progress.showing(sum(len(cell.checks) for cell in todo)):
            # The logs of kept results may still be among those of a run that was never rendered.
            sweep.run(recorder, todo, lambda: folder.begin(fresh and not options.changed, baseline))
        judgement = judge(record, baseline, mapping)
        print_summary(console, judgement)
        notes = []
        if options.keep:
            # Here, since it brings the readers of binaries, which the controlling process does not otherwise need.
            from tfmatrix.cli.keeping import keep_outputs

            notes = keep_outputs(record, folder, sweep.cache, sweep.folder, console.print)
        for line in dict.fromkeys([*sweep.trouble, *(f"--keep: {note}" for note in notes)]):
            click.echo(line, err=True)
        load_compiled_templates(sweep.cache)
        folder.publish(record, baseline=baseline)

    changes.write_step_summary(judgement)
    if not record.run.complete:
        console.print("`--resume` does the rest")
    elif baseline and judgement.exit_code:
        console.print(f"To make this run a baseline all the same: {_accept_command(options.out)}", soft_wrap=True)
    console.print(f"dashboard: {options.out / 'index.html'}", soft_wrap=True)
    return judgement.exit_code


def _keep_unchanged(out: Path, record: Record, cells: list[Cell], sweep: Sweep, console: Console) -> list[Cell]:
    """Fill the record with what still holds of the run in the output folder, and return the cells left to do."""
    if not (out / RESULTS_FILE).exists():
        console.print(f"--changed: there is no run in {out}, so every check runs")
        return cells
    earlier = EarlierResults(read_record(out), cells)
    console.print("looking for inputs that have changed")
    sweep.confirm(earlier)
    todo = earlier.keep_in(record)
    console.print(f"{len(todo)} of {plural(len(cells), 'cell')} to do")
    return todo


def _baseline_and_mapping(options: RunOptions) -> tuple[Record | None, dict[str, str]]:
    """What to judge the run against. A run that is taken up again keeps its baseline, unless another is named."""
    earlier = read_record(options.out) if options.continues else None
    if options.baseline:
        named = read_record(options.baseline)
        if not earlier or named.run.id != earlier.run.id:
            baseline = next_baseline(named, kept_baseline(options.baseline, named))
            if baseline.run.id != named.run.id:
                accept = _accept_command(results_file(options.baseline).parent)
                click.echo(f"run {named.run.id} did not pass, so its own baseline is used. To accept it: {accept}")
            return baseline, options.mapping
    if earlier and (kept := kept_baseline(options.out, earlier)):
        return kept, options.mapping or earlier.run.mapping
    if earlier and options.mapping:
        return earlier, options.mapping
    if options.baseline:
        click.echo("--baseline names the run that is being continued, and a run is not compared with itself", err=True)
    return None, {}


def _accept_command(folder: Path) -> str:
    report = "nox -s report --" if INVOCATION_VARIABLE in os.environ else "tfmatrix report"
    return f"{report} {shlex.join([str(folder), '--out', str(folder), '--accept'])}"


def _plan(options: RunOptions, all_cells: list[Cell]) -> tuple[list[Cell], Record]:
    selected = choose(all_cells, options.select, options.require, options.checks)
    shard = Shard.parse(options.shard) if options.shard is not None else None
    cells = share_of(selected, options.part, shard)
    run, command = options.new_run(), options.reproduce
    run.select, run.left_out = list(options.select), cells_left_out(all_cells, selected, options.select)
    if len(cells) < len(selected):
        run.shard = " of ".join([str(shard), *options.part] if shard else options.part)
        run.planned = [planned(cell, command) for cell in selected]
    return cells, new_record(run, cells, command)


def _prepare_sweep(options: RunOptions) -> Sweep:
    cache, remote = Cache(), remote_specs(options.tx)
    policy = options.load_policy()
    cache.require_usable()
    jobs = options.jobs or (0 if remote else min(threads(), MOST_DEFAULT_JOBS))
    return Sweep(options.matrix, cache, policy, jobs, remote)
