"""Runs a program on a pseudo-terminal, and watches what it draws."""

from __future__ import annotations

import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import Mapping, Sequence
from fcntl import ioctl
from pathlib import Path
from typing import Self

# Ends each of the cockpit's frames.
FRAME_END = b"\x1b[?2026l"
# What a program may ask a terminal and wait for: its kind, and where the cursor is.
ANSWERS = {b"\x1b[c": b"\x1b[?62c", b"\x1b[6n": b"\x1b[1;1R"}


class Terminal:
    """A program in a window of `size` columns and rows. Leaving the `with` block ends it."""

    def __init__(
        self, command: Sequence[str | Path], cwd: Path, env: Mapping[str, str], size: tuple[int, int] = (120, 40)
    ) -> None:
        self.master, slave = os.openpty()
        termios.tcsetwinsize(slave, size[::-1])
        self.process = subprocess.Popen(
            command,
            cwd=cwd,
            env=env,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            start_new_session=True,
            preexec_fn=lambda: ioctl(0, termios.TIOCSCTTY, 0),  # noqa: PLW1509 (no thread runs meanwhile)
        )
        # The program has just been executed, so the cost of forking Python is left out.
        self.started = time.perf_counter()
        os.close(slave)
        self.unseen = b""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self.master)

    def send(self, keys: bytes) -> None:
        os.write(self.master, keys)

    def read(self, seconds: float) -> bytes:
        """Returns the next output, or nothing if none comes in time."""
        if not select.select([self.master], [], [], max(0.0, seconds))[0]:
            return b""
        output = os.read(self.master, 1 << 16)
        for question, answer in ANSWERS.items():
            if question in output:
                self.send(answer)
        return output

    def wait_for(self, marker: bytes, seconds: float = 60) -> float:
        """Reads past `marker`, and returns the `time.perf_counter()` at which it came."""
        deadline = time.perf_counter() + seconds
        while marker not in self.unseen:
            if time.perf_counter() > deadline:
                raise TimeoutError(f"{marker!r} was not drawn; the output ended with {self.unseen[-500:]!r}")
            self.unseen += self.read(deadline - time.perf_counter())
        self.unseen = self.unseen.partition(marker)[2]
        return time.perf_counter()

    def drain(self, seconds: float) -> None:
        """Lets time pass, and forgets what was drawn."""
        deadline = time.perf_counter() + seconds
        while time.perf_counter() < deadline:
            self.read(deadline - time.perf_counter())
        self.unseen = b""

    def respond(self, keys: bytes, marker: bytes = FRAME_END) -> float:
        """Returns the milliseconds from `keys` to `marker`."""
        sent = time.perf_counter()
        self.send(keys)
        return (self.wait_for(marker) - sent) * 1000

    def resident_mib(self) -> float:
        if sys.platform == "linux":
            pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
            return int(pages) * os.sysconf("SC_PAGE_SIZE") / 2**20
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(self.process.pid)])) / 1024

    def cpu_seconds(self) -> float:
        """Returns the CPU time of the program and of the children that it has waited for. Linux only."""
        own = time.clock_gettime((~self.process.pid << 3) | 2)  # What clock_getcpuclockid(3) returns.
        children = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()[13:15]
        return own + sum(map(int, children)) / os.sysconf("SC_CLK_TCK")
