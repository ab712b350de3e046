"""exit: the driver ends cleanly with a session still open."""

import re

from tfmatrix.checks.conformance.run_cases import require_count
from tfmatrix.checks.context import Context
from tfmatrix.diagnosis.causes import finding, last_lines
from tfmatrix.graphs.builder import Graph, add_counter
from tfmatrix.results.stops import Failed

CRASH_MESSAGES = re.compile(
    r"terminate called|double free|corrupted (size|double)|invalid pointer|pure virtual|Unhandled exception|panicked at"
    r"|Exception ignored|Fatal Python error"
)


def run(context: Context) -> None:
    """Close the driver's input while its session holds a variable and a queue with something in it."""
    with context.driver() as session:
        g = Graph(session.device)
        add_counter(g)
        queue = g.add("FIFOQueueV2", "queue", component_types=[g.whole_type])
        g.add("QueueEnqueueV2", "enqueue", queue, "one", Tcomponents=[g.whole_type])
        session.open(g)
        session.run({}, [], ["reset", "enqueue"])
        require_count(session, "a variable", 0)
        before = len(session.supervisor.output)
        survivors = session.supervisor.survivors()
        exit_output = session.supervisor.output[before:]
    if CRASH_MESSAGES.search(exit_output):
        raise Failed(finding("unclean-exit", "the driver exits with 0, but not cleanly", last_lines(exit_output)))
    if survivors:
        raise Failed(finding("unclean-exit", "the driver leaves processes running", list(map(str, survivors))))
