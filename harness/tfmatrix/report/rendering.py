"""The templates, with the functions and filters that they may use."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import jinja2

from tfmatrix.cache.entries import Cache, sha256_of, tree_digest
from tfmatrix.diagnosis.last_cudnn import LAST_CUDNN
from tfmatrix.report import advice, badges, charts, compatibility, dates, grid, metrics, problems, speeds, subjects
from tfmatrix.report.escaping import markdown_text, printable, with_code
from tfmatrix.report.output import MARK
from tfmatrix.report.steps.recipe import recipe_for
from tfmatrix.report.tested.cuda import GPUS
from tfmatrix.results import suite_tests
from tfmatrix.results.evidence import PARTLY, device_title
from tfmatrix.results.wording import plural


def cell_page(cell_id: str) -> str:
    return f"cells/{cell_id}.html"


def log_page_path(cell_id: str) -> str:
    return f"logs/{cell_id}/index.html"


def log_page(cell_id: str, logs: Mapping[str, str]) -> str:
    """Render a cell's logs, given by check, as one page. Browsers and GitHub Pages treat a .log file as a download."""
    root = "../" * log_page_path(cell_id).count("/")
    return template_named("logs.html").render(cell_id=cell_id, logs=logs, root=root)


def template_named(name: str) -> jinja2.Template:
    return _templates().get_template(name)


def load_compiled_templates(store: Cache) -> None:
    """Load every template from the cache, since compiling them takes as long as rendering a small dashboard."""
    templates, here = _templates(), Path(__file__)

    def load(environment: jinja2.Environment, folder: Path) -> None:
        environment.bytecode_cache = jinja2.FileSystemBytecodeCache(str(folder))
        try:
            for name in environment.list_templates():
                environment.get_template(name)
        finally:
            environment.bytecode_cache = None

    # Jinja notices a changed template, but not a change to this file's settings.
    key = (here, sha256_of(here), tree_digest(here.with_name("templates")), jinja2.__version__, sys.version)
    # A cache that cannot be written must not cost the run its reports.
    with suppress(OSError):
        load(templates, store.entry("templates", key, partial(load, templates.overlay(cache_size=0))))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("tfmatrix.report"),
        autoescape=jinja2.select_autoescape(disabled_extensions=["md"], default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    templates.globals |= {"MARK": MARK, "PARTLY": PARTLY, "GPUS": GPUS, "LAST_CUDNN": LAST_CUDNN}
    templates.globals |= {"recipe_for": recipe_for}
    templates.globals |= {"cells": grid, "summary": problems, "compatibility": compatibility, "advice": advice}
    templates.globals |= {"charts": charts, "speeds": speeds, "metrics": metrics, "badges": badges}
    templates.globals |= {"suites": suite_tests, "subjects": subjects, "dates": dates}
    templates.filters |= {"page": cell_page, "readable": metrics.readable, "plural": plural, "when": dates.when}
    templates.filters |= {"printable": printable, "md": markdown_text, "device": device_title, "code": with_code}
    return templates
