"""The one loop that runs a cell's checks, each after its gates, and turns whatever happens into a result."""

import importlib
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import ModuleType

from tfmatrix.cache.entries import Cache
from tfmatrix.cache.job import Job
from tfmatrix.cache.local_files import pin_local_files
from tfmatrix.check_specs import CHECKS
from tfmatrix.checks.build_tools import build_tools
from tfmatrix.checks.cell_facts import cell_facts
from tfmatrix.checks.context import Context
from tfmatrix.checks.exceptions import as_stop
from tfmatrix.checks.inputs import Inputs
from tfmatrix.checks.shared_driver import SharedDriver
from tfmatrix.checks.sharing import SharedAttempt, attempt_together
from tfmatrix.devices.host_facts import host_facts
from tfmatrix.diagnosis.causes import known_errors
from tfmatrix.diagnosis.refine import refine
from tfmatrix.drivers.registry import lacking_checks
from tfmatrix.matrix.cells import Cell, EarlierInputs
from tfmatrix.matrix.check_options import CheckOptions, ToolOptions
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CheckResult
from tfmatrix.results.stops import NotApplicable, Untested
from tfmatrix.system.secrets import without_secrets


def module_of(check: str) -> ModuleType:
    return importlib.import_module(f"tfmatrix.checks.{CHECKS[check].module}")


@dataclass
class Runner:
    """Runs the checks of one cell. `tfmatrix fetch` and `tfmatrix smoke` change what a step does."""

    cell: Cell
    cache: Cache
    run_id: str

    def report(self, name: str) -> CheckReport:
        """Run the check after its gates. Each runs once per run, whichever check asks for it first."""
        job = self.job_for(name)
        try:
            return job.once(
                ("check", self.cell.id, name), CheckReport, lambda: without_secrets(self.result_of(name, job))
            )
        except OSError as error:
            result = CheckResult(name=name, verdict="error", findings=as_stop(job, error).findings)
            return CheckReport(check=without_secrets(result))

    def options_for(self, name: str) -> CheckOptions:
        return self.cell.options.of(name)

    def job_for(self, name: str) -> Job:
        job = Job(self.cache, self.run_id, f"{self.cell.id} {name}", transfers=self.cell.options.fetch)
        if isinstance(options := self.options_for(name), ToolOptions):
            job.timeout = options.timeout
        return job

    def blocks(self, gate: CheckResult) -> bool:
        """Whether this result of a gate keeps the later checks from being tried."""
        return gate.verdict != "pass"

    def require_host(self, context: Context) -> None:
        """Stop an optional cell that this host cannot run, before anything is fetched for it."""
        if context.absent and self.cell.optional:
            raise context.absent

    def perform(self, name: str, context: Context) -> None:
        """Do the check's own work. It passes by returning."""
        if reason := lacking_checks(self.cell.binding).get(name):
            raise NotApplicable(reason)
        module_of(name).run(context)

    def result_of(self, name: str, job: Job) -> CheckReport:
        return self.attempt(name, job)

    def attempt(self, name: str, job: Job, driver: SharedDriver | None = None) -> CheckReport:
        """Run the check unless a gate blocks it, and turn whatever it raises into a verdict."""
        cell = self.cell
        # A gate that has had its turn in this driver has passed, or the turns would have ended.
        gates = [gate for gate in cell.gates_before(name) if not (driver and gate in driver.users)]
        unmet = [gate for gate in gates if self.blocks(self.report(gate).check)]
        blocker = next((gate for gate in unmet if gate in cell.blockers(name)), None)
        context = Context(cell, job, self.options_for(name).timeout)
        context.borrow_driver = partial(driver.lend, name) if driver else None
        context.stack_usable = not any(CHECKS[gate].judges_stack for gate in unmet)
        result, cannot_run, gpu = CheckResult(name=name, verdict="pass"), None, None
        start = time.monotonic()
        try:
            cannot_run = context.absent.reason if context.absent else context.unusable
            gpu = context.host_gpu
            self.require_host(context)
            if blocker:
                result.blocked_by = blocker
                raise Untested("blocked", f"blocked by {blocker}")
            # `fetch` pins them, and leaving that check out must not unlock them.
            if "fetch" not in cell.checks and job.policy.pinning:
                pin_local_files(job, cell, context.library.hashes)
            self.perform(name, context)
            context.warnings += known_errors(job.log.text)
        except Exception as error:
            stop = as_stop(job, error)
            result.verdict, result.findings = stop.verdict, stop.findings
            result.reason, result.obstacle = stop.reason, stop.obstacle
        if findings := [*result.findings, *context.warnings]:
            facts = cell_facts(context, gpu)
            result.findings = [refine(each, facts) for each in findings]
        result.seconds, result.metrics = round(time.monotonic() - start, 3), context.metrics
        job.show("")
        return CheckReport(
            check=result,
            log=job.log.text,
            host=host_facts(gpu) | ({"launcher": context.launcher} if context.launcher else {}),
            repairs=context.repairs,
            libtensorflow=context.identity,
            device=context.ran_on,
            cannot_run=cannot_run,
        )


class SweepRunner(Runner):
    """Runs checks for the record, where each result has the fingerprint of its inputs."""

    def attempt(self, name: str, job: Job, driver: SharedDriver | None = None) -> CheckReport:
        inputs = Inputs(self.cell, job, name)
        # What goes wrong here goes wrong in the check too, which reports it. A result with no fingerprint is not kept.
        with suppress(Exception):
            inputs.read_user_files()
        report = super().attempt(name, job, driver)
        if not report.check.blocked_by:
            with suppress(Exception):
                report.check.fingerprint = inputs.fingerprint(getattr(module_of(name), "prepare", None))
        if name == "build" and report.check.verdict == "fail":
            report.check.metrics = build_tools(job, self.cell) | report.check.metrics
        report.inputs = inputs.found
        job.show("")
        return report

    def confirm(self, name: str, earlier: EarlierInputs) -> CheckReport:
        """Run no check, and report those of the cell whose inputs are still those of their earlier results."""
        job, gpu = self.job_for(name), None
        with suppress(Exception):
            gpu = Context(self.cell, job, job.timeout).host_gpu
        same = [each for each in earlier.fingerprints if self._has_same_inputs(each, earlier)]
        job.show("")
        return CheckReport(check=CheckResult(name=name, verdict="untested"), host=host_facts(gpu), confirmed=same)

    def _has_same_inputs(self, name: str, earlier: EarlierInputs) -> bool:
        job = self.job_for(name)
        inputs = Inputs(self.cell, job, name)
        with suppress(Exception):
            if earlier.builds is None or not Context(self.cell, job, job.timeout).absent:
                return inputs.match(earlier.fingerprints[name], getattr(module_of(name), "prepare", None))
            # Another host ran the cell, and only the builds that it was given can be compared here.
            inputs.identify_builds()
            return all(earlier.builds.get(kind, found) == found for kind, found in inputs.found.items())
        return False


class SharingRunner(SweepRunner):
    """Tries the checks that may share a driver together, when the first is asked for."""

    def result_of(self, name: str, job: Job) -> CheckReport:
        if not (names := self.cell.sharing_driver_with(name)):
            return self.attempt(name, job)
        key = ("shared driver", self.cell.id, names)
        shared = job.once(key, SharedAttempt, lambda: self._attempt_together(name, names))
        if not shared.failure or shared.failure.check.name != name:
            return shared.reports.get(name) or self.attempt(name, job)
        failure, earlier = shared.failure, (self.report(each).check for each in shared.before)
        is_unexplained = all(each.verdict not in ("fail", "error") for each in earlier)
        # A second try would only give a crash that comes and goes another chance to pass.
        if shared.is_as_alone and is_unexplained:
            return failure
        report = self.attempt(name, job)
        if report.check.verdict == "pass":
            report.log += f"\nIt passed alone, after failing in a shared driver as follows.\n{failure.log}"
            # The failure comes and goes, or needs a process that has done more.
            if is_unexplained:
                report.check.flipped_from = f"fail in a shared driver, {failure.check.summary}"
        return report

    def _attempt_together(self, asking: str, names: list[str]) -> SharedAttempt:
        job = self.job_for(asking)
        # If another check began this, its worker died on it.
        if job.once(("began sharing", self.cell.id, names), str, lambda: asking) != asking:
            return SharedAttempt()
        owner = Context(self.cell, job, self.options_for(asking).timeout)
        return without_secrets(
            attempt_together(owner, names, lambda name, driver: self.attempt(name, self.job_for(name), driver))
        )


def run_check_once(cell: Cell, name: str, cache: Cache, run_id: str, *, share: bool = False) -> CheckReport:
    """Run one check of a sweep or, if the cell has earlier results, only confirm their inputs.

    With `share`, the cell's other checks that may share its driver are run too, and their results saved for the run.
    """
    runner = (SharingRunner if share else SweepRunner)(cell, cache, run_id)
    return runner.confirm(name, cell.earlier) if cell.earlier else runner.report(name)
