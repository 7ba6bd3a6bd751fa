"""Puts the command line's live view on a terminal, in a log or in a notebook."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any, Literal

from covey import _native, _session

_Medium = Literal["terminal", "log", "notebook", "quiet"]

_SECONDS_BETWEEN_DRAWS = {"terminal": 0.1, "log": 0.25, "notebook": 0.5, "quiet": 0.25}


class Display:
    def __init__(self, verbose: int | None, resumed: bool, resume_advice: str) -> None:
        self._medium = _medium(verbose)
        place = "a private cluster" if _session.require().facts["is_private"] else ""
        self.view = _native.LiveView(self._medium, resumed, place, resume_advice)
        self.period_s = _SECONDS_BETWEEN_DRAWS[self._medium]
        self._stream = sys.stderr
        self._lock = threading.RLock()
        self._is_mid_line = False
        self._next_draw = 0.0
        self._block = ""
        self._cell: Any = None

    def draw(self, at_once: bool = False) -> None:
        """Call it often. It draws once in each period."""
        now = time.monotonic()
        with self._lock:
            if not at_once and (now < self._next_draw or self._is_mid_line):
                return
            self._next_draw = now + 0.9 * self.period_s
            text, block = self.view.draw()
            self._write(text)
        if block != self._block and self._medium == "notebook":
            self._block = block
            self._show_in_cell(block)

    def say(self, line: str) -> None:
        with self._lock:
            self._write(f"{self.view.erase()}{line}\n")

    @contextlib.contextmanager
    def sharing_terminal(self) -> Iterator[None]:
        """Within the block, what trials and callbacks print goes above the view."""
        streams = sys.stdout, sys.stderr
        if self._medium == "terminal":
            sys.stdout, sys.stderr = (_Shared(s, self) if s.isatty() else s for s in streams)  # type: ignore[assignment]
        try:
            yield
        finally:
            if self._medium == "terminal":
                sys.stdout, sys.stderr = streams

    def write_above(self, stream: Any, text: str) -> None:
        with self._lock:
            self._write(self.view.erase())
            stream.write(text)
            stream.flush()
            self._is_mid_line = not text.endswith("\n")

    def _write(self, text: str) -> None:
        if not text:
            return
        # An experiment goes on even if nobody can read about it.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            self._stream.write(text)
            self._stream.flush()

    def _show_in_cell(self, block: str) -> None:
        from IPython.display import display

        if self._cell is None:
            self._cell = display({"text/plain": block}, raw=True, display_id=True)
        else:
            self._cell.update({"text/plain": block}, raw=True)


class _Shared:
    def __init__(self, stream: Any, display: Display) -> None:
        self._stream = stream
        self._display = display

    def write(self, text: str) -> int:
        if text:
            self._display.write_above(self._stream, text)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _medium(verbose: int | None) -> _Medium:
    if verbose == 0:
        return "quiet"
    # Experiments on other threads would draw over each other.
    if threading.current_thread() is not threading.main_thread():
        return "log"
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        return "notebook"
    try:
        return "terminal" if _native.can_redraw(sys.stderr.fileno()) else "log"
    except (AttributeError, OSError, ValueError):
        return "log"
