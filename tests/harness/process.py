"""Child processes whose output is kept in files, and bounded waits on them."""

import contextlib
import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

# Waits end a test that would hang. They are long enough for a loaded machine and measure nothing.
PATIENCE_SECS = 60.0
POLL_SECS = 0.02


def wait_for(what: str, check: Callable[[], T | None], patience_secs: float = PATIENCE_SECS) -> T:
    """Returns the first true value of check, or raises TimeoutError."""
    deadline = time.monotonic() + patience_secs
    while not (value := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {patience_secs:.0f} s for {what}")
        time.sleep(POLL_SECS)
    return value


class Process:
    """A command in a process group of its own, so that stopping it stops its workers too."""

    def __init__(self, args: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None) -> None:
        """Runs args in an empty folder under the given one, with env added to the environment."""
        self.name = " ".join(map(str, args))
        self.stdout = folder / "stdout"
        self.stderr = folder / "stderr"
        cwd = folder / "cwd"
        cwd.mkdir()
        with self.stdout.open("wb") as stdout, self.stderr.open("wb") as stderr:
            self._child = subprocess.Popen(
                args,
                cwd=cwd,
                env={**os.environ, **(env or {})},
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )

    def wait_for(self, what: str, check: Callable[[], T | None], patience_secs: float = PATIENCE_SECS) -> T:
        """Waits like wait_for, but fails at once, showing the output, if the process ends."""

        def check_while_running() -> T | None:
            if (status := self._child.poll()) is not None:
                raise ChildProcessError(f"exit status {status} while waiting for {what}\n{self._last_output()}")
            return check()

        try:
            return wait_for(what, check_while_running, patience_secs)
        except TimeoutError as error:
            error.add_note(self._last_output())
            raise

    def wait_for_line(self, output: Path, pattern: str) -> re.Match[str]:
        """Waits for a complete line of self.stdout or self.stderr that holds pattern."""

        def search() -> re.Match[str] | None:
            complete_lines, _, _ = output.read_text(errors="replace").rpartition("\n")
            return re.search(pattern, complete_lines)

        return self.wait_for(f"{pattern!r} on {output.name}", search)

    def stop(self) -> int:
        """Asks for an orderly stop, kills whatever is left after it, and returns the exit status.

        It sends SIGINT, since after SIGTERM the gateway first waits for a load balancer to notice.
        """
        if self._child.poll() is None:
            self._child.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(PATIENCE_SECS)
            self.kill()
        return self._child.wait()

    def kill(self) -> None:
        """Ends the process as a crash would."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def _last_output(self) -> str:
        tails = (f"-- {path}\n{path.read_text(errors='replace')[-4000:]}" for path in (self.stdout, self.stderr))
        return "\n".join([self.name, *tails])
