"""Many live sessions under one cockpit: its keys, their lines, and their memory. Linux only."""

from __future__ import annotations

import fcntl
import json
import sys
import time
from collections.abc import Iterator
from statistics import median

from cockpit import cockpit, start_sessions
from harness import Bench, Project, Row
from terminal import Terminal

SAMPLES = 61
# Waits for the lock on its first argument, then prints numbered lines at a steady rate until that file is gone.
TALKER = """
import fcntl, itertools, os, sys, time
gate, rate = sys.argv[1], int(sys.argv[2])
print(0, "ready", flush=True)
fcntl.flock(open(gate), fcntl.LOCK_SH)
started = time.monotonic() + os.getpid() * 0.618 % 1 / rate
for number in itertools.takewhile(lambda _: os.path.exists(gate), itertools.count(1)):
    time.sleep(max(0, started + number / rate - time.monotonic()))
    print(number, "compiling a crate with a name of the usual length", flush=True)
print(number + 1, "the end")
"""


def opening_help(terminal: Terminal) -> float:
    """Times a key whose frame can be told from those that new output causes."""
    times = []
    for _ in range(SAMPLES):
        terminal.drain(0.11)
        times.append(terminal.respond(b"?", b"Help:"))
        terminal.send(b"\x1b")
    return median(times)


def check_lines(project: Project, name: str) -> None:
    events = map(json.loads, project.run(project.binary, "sessions", "events", name, "--json").splitlines())
    lines = [event["data"]["text"] for event in events if event["type"] == "runtime.observation"]
    if [int(line.split()[0]) for line in lines] != list(range(len(lines))) or "the end" not in lines[-1]:
        raise RuntimeError(f"{name} lost a line, or has one out of order")


def busy(bench: Bench, count: int, rate: int) -> tuple[Row, float]:
    """Returns the row of a key, and the MiB that Anvil takes for each session."""
    with bench.project() as project:
        gate = project.top / "gate"
        project.runtime("talker", [sys.executable, "-S", "-c", TALKER, str(gate), str(rate)])
        with gate.open("w") as closed:
            fcntl.flock(closed, fcntl.LOCK_EX)
            names = start_sessions(project, "talker", count)
            while "ready" not in project.run(project.binary, "sessions", "events", names[-1]):
                time.sleep(0.1)
        with cockpit(project) as terminal:
            terminal.wait_for(b"compiling")
            terminal.drain(3)
            loaded, memory = opening_help(terminal), project.own_mib()
            if sum(it["status"] == "running" for it in project.anvil("sessions", "list")["sessions"]) != count:
                raise RuntimeError("a session ended early")
            gate.unlink()
            while project.has_workers():
                terminal.drain(0.5)
            idle = opening_help(terminal)
        for name in names:
            check_lines(project, name)
    work = f"Key to frame, under {count:,} sessions of {rate} lines a second, none lost"
    return Row(work, loaded, "idle", idle, "ms", 3), memory / count


def rows(bench: Bench) -> Iterator[Row]:
    yield busy(bench, 50, 100)[0]
    count = bench.sized(500)
    # The same 5,000 lines a second in all. With more, the agents alone would fill the cores.
    key, memory = busy(bench, count, max(1, 5000 // max(500, count)))
    yield key
    yield Row(f"Anvil's memory for each of {count:,} live sessions", memory, "limit", 3, "MiB", 1)
