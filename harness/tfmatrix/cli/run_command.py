import sys
from pathlib import Path
from typing import Any

import click

from tfmatrix.cli import options
from tfmatrix.system.imports import collector_paused
from tfmatrix.system.resource_limits import is_limit_error


@click.command("run")
@options.matrix
@options.select
@click.option("--check", "checks", multiple=True, metavar="NAME", help="Only this check and those that block it.")
@options.require
@options.libraries
@click.option("--jobs", type=click.IntRange(min=1), help="Checks at a time. Default: one per CPU, up to 8.")
@options.out
@click.option("--keep", is_flag=True, help="Copy the packages and wheels that were built into outputs/.")
@click.option(
    "--changed", is_flag=True, help="Keep the output folder's results whose inputs are the same, marked as kept."
)
@click.option("--resume", is_flag=True, help="Finish the run in the output folder.")
@click.option("--rerun-failed", is_flag=True, help="Repeat that run's failed cells. One that flips is marked flaky.")
@click.option(
    "--baseline",
    type=click.Path(path_type=Path),
    metavar="RESULTS",
    help="Fail on what is worse than in this run, and not on its own failures. If that run failed against "
    "a baseline, that baseline is used.",
)
@options.mapping
@options.part
@options.shard
@click.option(
    "--tx", multiple=True, metavar="SPEC", help="A pytest-xdist worker, such as ssh=HOST or socket=HOST:PORT."
)
@options.offline
@options.locked
@options.lock_file
def command(**arguments: Any) -> None:
    """Sweep MATRIX. Exit 0: passed. 1: a failure. 2: bad input. 3: inconclusive."""
    try:
        with collector_paused():
            from tfmatrix.registries.pip_settings import ask_pip_ahead

            # The fingerprints need its answer, which then comes during the other imports.
            if arguments["changed"]:
                ask_pip_ahead()
            from tfmatrix.cli.running import RunOptions, run

        sys.exit(run(RunOptions(**arguments)))
    except OSError as error:
        if is_limit_error(error):
            raise
        click.echo(f"the run could not be recorded: {error}. Check {arguments['out']} and the cache.", err=True)
    except KeyboardInterrupt:
        click.echo("interrupted. `--resume` finishes the run and its reports.", err=True)
    sys.exit(3)
