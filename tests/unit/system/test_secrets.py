import json
import string

import pytest
from hypothesis import HealthCheck, given, settings, strategies

from tfmatrix.diagnosis.causes import finding
from tfmatrix.report.scrubbing import Scrubber
from tfmatrix.results.check_report import CheckReport
from tfmatrix.results.record import CheckResult, LibraryIdentity, Repair
from tfmatrix.system.log import Log
from tfmatrix.system.secrets import PATTERNS, redact, without_secrets

LEAKS = [
    "there is nothing at /home/me/http:/bob:hunter2@files.example/tf.tar.gz",
    r"there is nothing at C:\me\https:\bob:hunter2@files.example\tf.zip",
    "https://bob:a/hunter2@files.example/tf.tar.gz",
    "GET https://conda.example/x/t/hunter2/conda-forge/noarch/repodata.json",
    "retries exceeded with url: /x/t/ab-hunter2-0123-4567-89ab/conda-forge",
    "Authorization: token hunter2",
    "push --api-key hunter2",
    "password: hunter2",
    '{"client_secret": "hunter2"}',
    "PASSWORD='two hunter2'",
    "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("leak", LEAKS)
def test_a_log_and_the_site_hide_the_same_secrets(leak):
    log = Log()
    log.note(leak)
    assert "hunter2" not in log.text + Scrubber().text(leak)
    assert redact(log.text) == log.text


@pytest.mark.parametrize(
    "text",
    [
        "/home/t/matrices/matrix.yaml",
        "file:///home/t/matrices/matrix.yaml",
        "/home/t/tensorflow_builds_2026_01/lib",
        "C:/Users/me@corp/tf.dll",
        "http://localhost:8080/packages/@scope/name",
    ],
)
def test_ordinary_paths_stay_whole(text):
    assert Scrubber().text(text) == text


def test_a_tools_json_still_parses():
    given = {"token": "hunter2", "password": 1234, "features": {"secret": ["a"]}}
    assert json.loads(redact(json.dumps(given))) == given | {"token": "[hidden]", "password": "[hidden]"}


@pytest.mark.parametrize("leak", [LEAKS[3], "it printed hunter2-of-this-process"])
def test_every_text_of_a_report_loses_its_secrets(monkeypatch, leak):
    def report(text):
        findings = [finding("build-failed", text, [text], wanted=text, found=text, fix=text)]
        return CheckReport(
            check=CheckResult(name="build", verdict="fail", findings=findings, reason=text, metrics={"a": [text, 1.5]}),
            log=text,
            repairs=[Repair(name="r", detail=text)],
            libtensorflow=LibraryIdentity(version="2.18.0", files={"lib.so": "5a" * 32}, origin=text),
            cannot_run=text,
        )

    monkeypatch.setenv("SOME_TOKEN", "hunter2-of-this-process")
    kept = leak.replace("/t/hunter2", "").replace("hunter2-of-this-process", "[hidden]")
    assert without_secrets(report(leak)) == report(kept)


@pytest.mark.parametrize(("clues", "pattern"), [(clues, pattern) for clues, pattern, _ in PATTERNS])
@settings(max_examples=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=strategies.data())
def test_whatever_a_pattern_matches_has_one_of_its_clues(clues, pattern, data):
    text = data.draw(strategies.from_regex(pattern, alphabet=string.printable))
    assert any(clue in text.casefold() for clue in clues)
