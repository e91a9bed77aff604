import io
import threading
import time

import pytest

from manyfit import progress


class Terminal(io.StringIO):
    def __init__(self, is_watched):
        super().__init__()
        self.isatty, self.written = lambda: is_watched, threading.Event()

    def flush(self):
        self.written.set()


@pytest.mark.parametrize("is_watched", [True, False])
def test_long_work_says_what_it_does(monkeypatch, is_watched):
    monkeypatch.setattr("sys.stderr", stream := Terminal(is_watched))
    monkeypatch.setattr(progress, "_PATIENCE", 0.2)
    with progress.working("Outer", asked=not is_watched), progress.working("Inner") as count:
        count(3, 12)
        assert stream.written.wait(20)
    text = stream.getvalue()
    assert "Inner, " in text
    assert "[######                  ] 3/12" in text
    assert text.endswith(" \r" if is_watched else "\n")


@pytest.mark.parametrize(("is_watched", "variable"), [(False, "1"), (True, "0")])
def test_a_script_stays_silent(monkeypatch, is_watched, variable):
    monkeypatch.setattr("sys.stderr", stream := Terminal(is_watched))
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    monkeypatch.setenv("MANYFIT_PROGRESS", variable)
    with progress.working("Work"):
        time.sleep(0.05)
    assert not stream.getvalue()


@pytest.mark.parametrize("briefly", [True, False])
def test_it_goes_on_after_a_note_and_waits_after_a_result(monkeypatch, briefly):
    monkeypatch.setattr("sys.stderr", stream := Terminal(True))
    monkeypatch.setattr(progress, "_PATIENCE", 0.2)
    with progress.working("Work"):
        progress.hush(briefly)
        assert stream.written.wait(20 if briefly else 0.6) == briefly
        stream.written.clear()
        with progress.working("More"):
            assert stream.written.wait(20)
