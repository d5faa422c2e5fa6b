"""Child processes that cannot outlive us, nor can their own children."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, final

GRACE_SECONDS = 1.0  # between asking and killing: launchers like mpirun pass the request on
# Leads the group and waits for its input to close, which takes our death, even by `kill -9`.
GUARD = f"""
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.read(0, 1)
os.killpg(0, signal.SIGTERM)
time.sleep({GRACE_SECONDS})
os.killpg(0, signal.SIGKILL)
"""


@final
class ProcessGroup:
    """One command, without a shell, and all that it starts."""

    def __init__(self, words: Sequence[str], **options: Any) -> None:
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        guard = [sys.executable, "-I", "-S", "-c", GUARD]
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, process_group=0, **quiet)
        self._ending = threading.Lock()
        try:
            self.process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, process_group=self._guard.pid, **options
            )
        except BaseException:
            self._guard.kill()
            self._guard.communicate()
            raise

    def end(self) -> None:
        with self._ending:
            if self._guard.returncode is not None:
                return  # the group's number may be someone else's by now
            try:
                self.send(signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(GRACE_SECONDS)
            finally:
                self.send(signal.SIGKILL)
                self.process.kill()  # in case it has left the group
                self.process.wait()
                self._guard.communicate()

    def send(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):  # only zombies are left
            os.killpg(self._guard.pid, number)


@final
class Supervisor:
    """The groups that any thread has started, so that Ctrl-C can end them all."""

    def __init__(self) -> None:
        if os.name != "posix":
            raise OSError(
                "Time-outs, several jobs and external programs need process groups. "
                "Use Linux, macOS or WSL."
            )
        self._groups: set[ProcessGroup] = set()
        self._lock = threading.Lock()
        self.closed = False

    def start(self, words: Sequence[str], **options: Any) -> ProcessGroup:
        with self._lock:
            self.check_open()
            group = ProcessGroup(words, **options)
            self._groups.add(group)
        return group

    def end(self, group: ProcessGroup) -> None:
        group.end()
        with self._lock:
            self._groups.discard(group)

    def check_open(self) -> None:
        """A run that we cut off has not failed: it must not be recorded."""
        if self.closed:
            raise KeyboardInterrupt

    def close(self) -> None:
        with self._lock:
            self.closed = True
            groups = list(self._groups)
        enders = [threading.Thread(target=self.end, args=(group,)) for group in groups]
        for ender in enders:
            ender.start()
        for ender in enders:
            ender.join()

    def __reduce__(self) -> tuple[Any, ...]:
        return Supervisor, ()  # a Dask worker looks after its own


def how_it_ended(code: int) -> str:
    if code < 0:
        return f"was killed by signal {-code} ({signal.strsignal(-code)})"
    return f"exited with status {code}"


def timed_out(seconds: float | None) -> str:
    return f"it timed out after {seconds:g} s"
