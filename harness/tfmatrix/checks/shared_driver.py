"""One driver process that several checks of a cell use in turn."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from tfmatrix.checks.context import Context
from tfmatrix.protocol.session import Session
from tfmatrix.results.stops import Untested
from tfmatrix.system.log import Log


class SharedDriver(ExitStack):
    """Starts the driver for the first check that asks, and ends its processes with the `with` block.

    What the driver prints outside the checks goes to the log of `owner`, a context that runs no check.
    """

    def __init__(self, owner: Context, names: Sequence[str]) -> None:
        super().__init__()
        self._owner, self._names = owner, names
        # The checks that have asked for the driver, and those of them whose use of it ended in an exception.
        self.users: list[str] = []
        self.interrupted: set[str] = set()
        self._session: Session | None = None
        self._start_log = self._start_output = ""

    @property
    def later_log(self) -> str:
        """What the driver has printed between the checks and at its exit."""
        return self._owner.job.log.text

    @contextmanager
    def lend(self, name: str, context: Context) -> Iterator[Session]:
        """Give a check the driver, with the evidence that a driver of its own would have given it."""
        if name in self.interrupted:
            raise Untested("blocked", "the shared driver is not started again")
        if name not in self.users:
            self.users.append(name)
        owner, log = self._owner, context.job.log
        session = self._session or self._start(log)
        log.note(f"This driver is shared by {', '.join(self._names)}. It started as follows.")
        log.note(self._start_log.rstrip())
        context.identity, context.launcher = owner.identity, owner.launcher
        context.repairs, context.warnings = list(owner.repairs), [*context.warnings, *owner.warnings]
        context.metrics |= owner.metrics
        session.supervisor.begin_turn(log, context.driver_timeout, self._start_output)
        try:
            with context.judging(session):
                yield session
                session.supervisor.end_turn()
        except BaseException:
            self.interrupted.add(name)
            raise
        finally:
            session.supervisor.begin_turn(owner.job.log, context.driver_timeout, self._start_output)

    def _start(self, log: Log) -> Session:
        job = self._owner.job
        try:
            session = self._session = self.enter_context(self._owner.started_driver())
        except Exception:
            log.note(job.log.text)
            raise
        self._start_output, self._start_log, job.log = session.supervisor.output, job.log.text, Log()
        return session

    def finish(self) -> None:
        """Have the driver exit, and raise unless it does so cleanly."""
        if self._session:
            self._session.supervisor.finish()
