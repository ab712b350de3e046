"""What conv records of how busy the host is."""

import pytest

from tfmatrix.checks import yardstick


class FakeTime:
    """A clock that moves 10 ms each time it is read, of which the thread is given a share."""

    def __init__(self):
        self.now, self.used, self.given = 0, 5, 1

    def perf_counter(self):
        self.now, self.used = self.now + 0.01, self.used + 0.01 * self.given
        return self.now

    def thread_time(self):
        return self.used


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(yardstick, "time", clock := FakeTime())
    monkeypatch.setattr(yardstick, "_last_reading", None)
    return clock


@pytest.mark.parametrize(("given", "expected"), [(1, 1), (0.13, 0.13), (1.1, 1)])
def test_the_cpu_share_is_the_threads_time_over_the_clocks(clock, given, expected):
    clock.given = given
    assert yardstick.cpu_share() == pytest.approx(expected)


@pytest.mark.parametrize(("pause", "expected"), [(0.1, 1), (2, 0.4)])
def test_only_a_reading_that_has_just_been_made_is_taken_again(clock, pause, expected):
    assert yardstick.recent_cpu_share() == pytest.approx(1)
    clock.now, clock.given = clock.now + pause, 0.4
    assert yardstick.recent_cpu_share() == pytest.approx(expected)
