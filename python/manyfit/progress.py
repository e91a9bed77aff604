"""One line on stderr that says what long work is doing."""

import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE, _REDRAW, _LOG_EVERY = 1.5, 0.2, 10.0  # seconds
_BAR = 24


class _Line:
    """A thread draws it, so it moves during a kernel too. A log gets a line now and then."""

    def __init__(self) -> None:
        self.words, self.done, self.total = "", 0, 0
        self._stream, self._is_live, self._width = sys.stderr, _is_watched(), 0
        self._began = self._counted = time.monotonic()
        self._first, self._ended = 0, threading.Event()
        self._lock, self.quiet_until = threading.Lock(), 0.0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def count(self, done: int, total: int, is_first: bool) -> None:
        self.done, self.total = done, total
        if is_first:  # What a checkpoint held says nothing of the speed.
            self._first, self._counted = done, time.monotonic()

    def text(self) -> str:
        now, done, total = time.monotonic(), self.done, self.total
        text = f"{self.words}, {now - self._began:.0f} s"
        if total:
            text += f"  [{'#' * (_BAR * done // total):<{_BAR}}] {done:,}/{total:,}"
        if self._first < done < total and (spent := now - self._counted) > _LOG_EVERY:
            left = spent * (total - done) / (done - self._first)
            size, unit = (1, "s") if left < 120 else (60, "min") if left < 7200 else (3600, "h")
            text += f", about {left / size:.0f} {unit} left"
        return text

    def end(self) -> None:
        self._ended.set()
        self._thread.join()
        self.hush(math.inf)

    def hush(self, seconds: float) -> None:
        with self._lock:
            self.quiet_until = time.monotonic() + seconds
            if self._width:
                self._write("")

    def _run(self) -> None:
        pauses = itertools.repeat(_REDRAW if self._is_live else _LOG_EVERY)
        for pause in itertools.chain([_PATIENCE], pauses):
            if self._ended.wait(pause):
                break
            with self._lock:
                if time.monotonic() >= self.quiet_until:
                    self._write(self.text())

    def _write(self, text: str) -> None:
        shown = f"\r{text:<{self._width}}\r" if self._is_live else f"{text}\n"
        self._width = len(text) * self._is_live
        print(shown, end="", file=self._stream, flush=True)


_lines = list[_Line]()  # The outermost work owns the only one.


def _is_watched() -> bool:
    """A terminal, or a notebook."""
    return bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules


def hush(briefly: bool = False) -> None:
    """Wipes the line, for a command that is about to print. Further work brings it back."""
    for line in _lines:
        line.hush(_REDRAW if briefly else math.inf)


@contextmanager
def working(words: str, asked: bool = False) -> Iterator[Callable[[int, int], None]]:
    """Gives count(done, total). The line appears after a moment, if it was `asked` for or someone
    is watching, and MANYFIT_PROGRESS is not 0."""
    is_owner = not _lines and (asked or _is_watched()) and os.getenv("MANYFIT_PROGRESS") != "0"
    if not (is_owner or _lines) or threading.current_thread() is not threading.main_thread():
        yield lambda done, total: None
        return
    if is_owner:
        _lines.append(_Line())
    (line,), calls = _lines, itertools.count()
    before, line.words, line.quiet_until = line.words, words, 0
    try:
        yield lambda done, total: line.count(done, total, not next(calls))
    finally:
        line.words, line.total = before or words, 0
        if is_owner:
            _lines.pop().end()


if hasattr(os, "register_at_fork"):  # A child has no such thread.
    os.register_at_fork(after_in_child=_lines.clear)
