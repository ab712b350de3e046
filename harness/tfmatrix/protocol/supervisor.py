"""Talks to a running driver, and turns each way it can misbehave into a finding."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import psutil
from pydantic import ValidationError

from tfmatrix.cache.job import Job, host_overloaded, stop_for
from tfmatrix.diagnosis.causes import diagnose, finding, last_lines
from tfmatrix.protocol.messages import REPLIES_VARIABLE, Reply, Request
from tfmatrix.results.stops import Failed
from tfmatrix.system.loaded_modules import loaded_modules
from tfmatrix.system.log import Log
from tfmatrix.system.pipes import open_channel, write_within
from tfmatrix.system.processes import CHUNK, Child, describe_exit
from tfmatrix.system.time_limits import TimeLimit

Expected = TypeVar("Expected", bound=Reply)
Reading = TypeVar("Reading")

LONGEST_REPLY = 1 << 24
MOST_OUTPUT = 1 << 26
# How long a driver's descendants may take to exit after it.
DESCENDANTS_EXIT_SECONDS = 1
LOGGED_REQUESTS = 30
LOGGED_WIDTH = 500


def violation(message: str, *evidence: str) -> Failed:
    return Failed(finding("protocol-violation", message, evidence))


def opening_of(error: str) -> str:
    """An error's first line and those that continue it after a colon or with a tab, without its stack trace."""
    first = re.split(r"(?<![:\s])[ \r]*\n(?!\t)", error[: 2 * LOGGED_WIDTH], maxsplit=1)[0]
    return " ".join(first.split())[:LOGGED_WIDTH]


class Supervisor:
    def __init__(self, job: Job, child: Child, replies: int, timeout: float) -> None:
        self._check_log, self._child, self._replies = job.log, child, replies
        self._limit = TimeLimit(child, timeout)
        self._unread = bytearray()
        self._count = self._count_before_turn = 0
        self._survivors: list[str] | None = None
        # Called once, while the driver is still there to be looked at.
        self.before_finish: Callable[[], None] = lambda: None
        # Tells the launcher's own processes from the driver's.
        self.is_bystander: Callable[[psutil.Process], bool] = lambda _: False

    @property
    def output(self) -> str:
        """All that the driver and its native code have printed."""
        self._child.drain()
        return self._child.output.text

    def begin_turn(self, log: Log, timeout: float, start_output: str) -> None:
        """Supervise for another check, with its own log and time. What earlier ones printed is no evidence for it."""
        self._child.switch_log(log, start_output)
        self._check_log, self._limit, self._count_before_turn = log, TimeLimit(self._child, timeout), self._count

    def end_turn(self) -> None:
        """Have the driver looked at as `finish` would, unless it has been finished."""
        if self._survivors is None:
            self.before_finish()

    def ask(self, request: Request, expected: type[Expected]) -> Expected:
        reply, line = self._exchange(request)
        if reply.status == "error":
            self._check_log.note(reply.message)
            message = f"`{request.op}` failed: {opening_of(reply.message)}"
            raise stop_for(diagnose("driver-error", message, reply.message, self.output))
        return _parse(expected, line, request.op)

    def ask_failing(self, request: Request) -> str | None:
        """The message of a request that ought to fail, or None if it succeeded."""
        reply, _ = self._exchange(request)
        return reply.message if reply.status == "error" else None

    def mapped_code(self) -> list[set[Path]]:
        """The files that each process of the driver has mapped as code, according to the kernel."""
        return self._of_each_process(lambda process: loaded_modules(process.pid))

    def resident_bytes(self) -> int:
        """The memory of all the driver's processes."""
        return sum(self._of_each_process(lambda process: process.memory_info().rss))

    def finish(self) -> None:
        """Close the driver's input and wait for it to exit. A crash at exit fails, since users would meet it too."""
        if self._survivors is not None:
            return
        self.before_finish()
        self._child.stdin.close()
        while (code := self._child.process.poll()) is None:
            self._require_within_limits("shutting down")
            self._limit.wait()
        if code != 0:
            raise self._ended(code, "shutting down")
        grace = TimeLimit(self._child, DESCENDANTS_EXIT_SECONDS)
        while (left := self._processes()) and not grace.is_up():
            grace.wait(at_most=DESCENDANTS_EXIT_SECONDS / 50)
        self._survivors = _read_each(left, lambda process: f"{' '.join(process.cmdline())} (pid {process.pid})")

    def survivors(self) -> list[str]:
        """The command and pid of each descendant that outlived the driver. Finishes it, if that is still to do."""
        self.finish()
        return self._survivors or []

    def _processes(self) -> list[psutil.Process]:
        kept = _read_each(self._child.tree(), lambda process: None if self.is_bystander(process) else process)
        return list(filter(None, kept))

    def _of_each_process(self, read: Callable[[psutil.Process], Reading]) -> list[Reading]:
        readings = _read_each(self._processes(), read)
        if (code := self._child.process.poll()) is not None:
            raise self._ended(code, "between requests")
        return readings

    def _exchange(self, request: Request) -> tuple[Reply, bytes]:
        self._count = request.id = self._count + 1
        self._log(">", text := request.model_dump_json())
        # A driver that has died is reported by _receive, with its output.
        if not write_within(self._child.stdin.fileno(), f"{text}\n".encode(), self._limit.seconds):
            if trouble := self._limit.host_trouble():
                raise host_overloaded("the driver", trouble)
            raise violation("the driver does not read its requests")
        line = self._receive(request.op)
        self._log("<", line.decode(errors="replace"))
        reply = _parse(Reply, line, request.op)
        if reply.id != request.id:
            raise violation(f"the driver answered request {request.id} with id {reply.id}")
        if reply.status == "unsupported":
            raise Failed(finding("driver-unsupported", f"the driver refuses `{request.op}`: {reply.message}"))
        return reply, line

    def _receive(self, op: str) -> bytes:
        while (end := self._unread.find(b"\n")) < 0:
            self._require_within_limits(f"during `{op}`")
            code = self._child.process.poll()
            ready = self._limit.wait(self._replies) if code is None else self._child.pump(0, self._replies)
            if self._replies in ready:
                self._unread += os.read(self._replies, CHUNK)
            elif code is not None:
                raise self._ended(code, f"during `{op}`")
            if len(self._unread) > LONGEST_REPLY:
                raise violation(f"the reply to `{op}` does not end")
        line = bytes(self._unread[:end])
        del self._unread[: end + 1]
        return line

    def _require_within_limits(self, when: str) -> None:
        """Raise if the driver has used up its time or its output."""
        if self._child.printed > MOST_OUTPUT:
            message = f"the driver floods its output {when}: over {MOST_OUTPUT >> 20} MB printed"
            fix = "Stop what prints the lines in the evidence, or send it to a file."
            raise Failed(finding("protocol-violation", message, last_lines(self.output), fix=fix))
        if not self._limit.is_up():
            return
        if self._limit.held_back_by:
            raise host_overloaded("the driver", self._limit.held_back_by)
        message = f"the driver hung {when}: no end after {self._limit.seconds:g} s"
        raise Failed(finding("timed-out", message, last_lines(self.output)))

    def _ended(self, code: int, when: str) -> Exception:
        return stop_for(diagnose("driver-crashed", f"the driver {describe_exit(code)} {when}", self.output))

    def _log(self, arrow: str, line: str) -> None:
        if self._count - self._count_before_turn <= LOGGED_REQUESTS:
            self._check_log.note(f"{arrow} {line[:LOGGED_WIDTH]}")


def _read_each(processes: list[psutil.Process], read: Callable[[psutil.Process], Reading]) -> list[Reading]:
    """Read something from each process, skipping those that end first."""
    readings = []
    for process in processes:
        with suppress(psutil.Error, OSError):
            readings.append(read(process))
    return readings


def _parse(kind: type[Expected], line: bytes, op: str) -> Expected:
    try:
        return kind.model_validate_json(line)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, each['loc'])) or 'line'}: {each['msg']}" for each in error.errors()[:5]]
        raise violation(f"the reply to `{op}` is not valid", line.decode(errors="replace"), *problems) from None


@contextmanager
def supervise(
    job: Job, command: Sequence[str], env: Mapping[str, str], cwd: Path, scratch: Path, timeout: float
) -> Iterator[Supervisor]:
    # A channel of their own for replies, since native code prints to standard output.
    pipe = scratch / "replies"
    with open(open_channel(pipe), "rb", buffering=0) as replies:
        try:
            child = Child(command, {**env, REPLIES_VARIABLE: str(pipe)}, cwd, job.log, job.run_id)
        except (FileNotFoundError, PermissionError, NotADirectoryError) as error:
            fix = "Correct the binding's `run` command or the platform's `launcher`."
            raise Failed(finding("driver-crashed", f"the driver cannot be started: {error}", fix=fix)) from None
        with child:
            yield Supervisor(job, child, replies.fileno(), timeout)
