"""Lints the Rust and C# drivers with the toolchains that a sweep would use."""

import sys

from tfmatrix.drivers import dotnet, rust
from tfmatrix.provision.cache import Cache
from tfmatrix.provision.job import Job
from tfmatrix.results.stops import Stop
from tfmatrix.sweep.reaper import own_run


def main() -> None:
    with own_run(cache := Cache(), "lint") as run_id:
        job = Job(cache, run_id)
        try:
            rust.lint(job)
            dotnet.lint(job)
        except Stop as stop:
            sys.exit(f"{job.log.text}\n{stop}")
    print("rustfmt, clippy and the C# compiler found nothing")


if __name__ == "__main__":
    main()
