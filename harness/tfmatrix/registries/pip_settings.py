"""Asks pip for the user's indexes, certificates and proxy, which it merges from its files and variables."""

import functools
import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from tfmatrix.diagnosis.causes import finding, last_lines
from tfmatrix.results.stops import HostBroke
from tfmatrix.system.log import redact

# The variables that hold pip's settings or say where its files are.
VARIABLES = ("PIP_", "XDG_CONFIG_", "HOME", "APPDATA")
_ASKING = threading.Lock()


class PipSettings(BaseModel):
    # None where it is PyPI.
    index_url: str | None
    pypi_url: str
    extra_index_urls: list[str]
    no_index: bool
    find_links: list[str]
    cert: str | None
    client_cert: str | None
    proxy: str | None
    trusted_hosts: list[str]


def pip_settings() -> PipSettings:
    with _ASKING:
        return _ask_pip(frozenset(item for item in os.environ.items() if item[0].startswith(VARIABLES)))


def ask_pip_ahead() -> None:
    """Start asking on another thread, since pip is slow to start. A failure is left for `pip_settings` to report."""

    def ask() -> None:
        with suppress(HostBroke, OSError):
            pip_settings()

    threading.Thread(target=ask, daemon=True).start()


@functools.cache
def _ask_pip(_variables: frozenset[tuple[str, str]]) -> PipSettings:
    # Not through a job, which would log the answer with its passwords.
    command = [sys.executable, "-P", str(Path(__file__).with_name("pip_settings_main.py"))]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    if done.returncode:
        evidence = last_lines(redact(done.stdout + done.stderr))
        fix = "Correct pip's configuration. `pip config debug` lists its files and variables."
        raise HostBroke(finding("bad-input", "pip cannot read its settings", evidence, fix=fix))
    return PipSettings.model_validate_json(done.stdout.splitlines()[-1])
