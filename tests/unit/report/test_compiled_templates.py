"""Templates that a run takes from the cache."""

import jinja2
import pytest

from tfmatrix.cache.entries import Cache
from tfmatrix.report import rendering

LOGS = {"load": "<script>alert(1)</script>"}


@pytest.fixture
def page():
    """A page from templates that were compiled for it. They are then forgotten, as by a new process."""
    rendering._templates.cache_clear()
    page = rendering.log_page("a/b/c/d", LOGS)
    rendering._templates.cache_clear()
    return page


def test_a_later_run_compiles_nothing_and_renders_the_same(tmp_path, page, monkeypatch):
    rendering.load_compiled_templates(Cache(tmp_path))
    rendering._templates.cache_clear()
    monkeypatch.delattr(jinja2.Environment, "compile")
    rendering.load_compiled_templates(Cache(tmp_path))
    assert rendering.log_page("a/b/c/d", LOGS) == page and "&lt;script&gt;" in page


def test_a_cache_that_cannot_be_written_costs_no_page(tmp_path, page):
    (tmp_path / "templates").write_text("in the way")
    rendering.load_compiled_templates(Cache(tmp_path))
    assert rendering.log_page("a/b/c/d", LOGS) == page


def test_damaged_templates_are_compiled_again(tmp_path, page):
    rendering.load_compiled_templates(Cache(tmp_path))
    for file in tmp_path.glob("templates/*/*"):
        file.write_bytes(file.read_bytes()[:40])
    rendering._templates.cache_clear()
    rendering.load_compiled_templates(Cache(tmp_path))
    assert rendering.log_page("a/b/c/d", LOGS) == page
