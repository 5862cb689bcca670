"""The cockpit on a pseudo-terminal: start, keys, memory, idling, and the way from agent to screen. Linux only."""

from __future__ import annotations

import ctypes
import json
import os
import select
import shutil
import sqlite3
import string
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from harness import Bench, Project, Row
from terminal import FRAME_END, Terminal

SAMPLES = 25
LAST_LINE = "zzzzzzzz"
GATE = "output.parser = 'line-json'\napproval.supported = true"
# Asks again after each answer, which it reports through the pipe that is its first argument.
ASKER = """
n=0
while n=$((n + 1)); do
    echo '{"type":"approval.request","id":"'$n'","action":"shell","input":{"command":"make step-'$n'"}}'
    read -r answer && echo > "$0" || exit
done
"""


def cockpit(project: Project) -> Terminal:
    return Terminal([project.binary], project.repo, project.env)


def lazygit(project: Project) -> Terminal:
    tools = Path(os.environ.get("ANVIL_TEST_TOOLS", "/nonexistent"))
    program = shutil.which("lazygit", path=f"{tools}/conda/bin:{os.environ['PATH']}")
    if program is None:
        raise SystemExit("lazygit was not found. Put it in PATH, or set ANVIL_TEST_TOOLS.")
    settings = "disableStartupPopups: true\nupdate: {method: never}\ngit: {autoFetch: false}\n"
    project.write(project.top / "home/.config/lazygit/config.yml", settings)
    return Terminal([program], project.repo, project.env)


def fill_store(project: Project, sessions: int, events: int) -> None:
    """Runs one session, then gives it `events` lines of output and older copies of itself."""
    project.anvil("run", "mock", "a long session")
    line = json.dumps({"text": "test module::a_case_with_a_name_of_the_usual_length ... ok", "stream": "stdout"})
    numbers = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)"
    with closing(sqlite3.connect(project.database)) as store, store:
        store.execute(
            f"""{numbers} INSERT INTO events (session, id, at, type, data)
                SELECT key, last_event + n, updated_at, 'runtime.observation', iif(n = ?, ?, ?) FROM sessions, numbers""",
            (events, events, json.dumps({"text": LAST_LINE, "stream": "stdout"}), line),
        )
        store.execute("UPDATE sessions SET last_event = last_event + ?", (events,))
        store.execute(
            f"""{numbers} INSERT INTO sessions (key, id, name, agent, kind, goal, level, tier, status, created_at, updated_at)
                SELECT -n, id || n, 'older-' || n, agent, kind, goal, level, tier, status, created_at - n, updated_at - n
                FROM sessions, numbers WHERE key = 1""",
            (sessions - 1,),
        )


def first_frames(project: Project) -> Iterator[float]:
    """Times the cockpit's first frame, the one with the timeline's last line, and lazygit's first panels."""

    def start(terminal: Terminal, *markers: bytes) -> list[float]:
        with terminal:
            return [(terminal.wait_for(marker) - terminal.started) * 1000 for marker in markers]

    ours = (FRAME_END, LAST_LINE.encode())
    runs = [start(cockpit(project), *ours) + start(lazygit(project), b"Stash") for _ in range(SAMPLES)]
    return map(median, zip(*runs, strict=True))


def paging(project: Project) -> tuple[float, float]:
    """Returns the milliseconds that a page up takes in the timeline, and the memory afterwards."""
    with cockpit(project) as terminal:
        terminal.wait_for(LAST_LINE.encode())
        terminal.send(b"\r")
        times = []
        for _ in range(SAMPLES):
            terminal.drain(0.05)
            times.append(terminal.respond(b"\x1b[5~"))
        return median(times), terminal.resident_mib()


def large_store(bench: Bench) -> Iterator[Row]:
    sessions, events = max(2, bench.sized(1000)), bench.sized(1_000_000)
    with bench.project() as small, bench.project() as large:
        fill_store(small, sessions, 1000)
        fill_store(large, sessions, events)
        first, filled, peer = first_frames(large)
        yield Row(f"First frame, with {events:,} events and {sessions:,} sessions", first, "lazygit", peer, "ms", 1 / 3)
        yield Row("The same, until its list and timeline are filled", filled, "lazygit", peer, "ms", 1 / 3)
        (small_time, small_memory), (large_time, large_memory) = paging(small), paging(large)
        yield Row(f"Key to frame, at {events:,} events", large_time, "at 1,000", small_time, "ms", 1.5)
        yield Row(f"Cockpit memory, at {events:,} events", large_memory, "at 1,000", small_memory, "MiB", 1.5)
        with lazygit(large) as terminal:
            terminal.drain(2)
            yield Row(
                f"Cockpit memory, at {events:,} events", large_memory, "lazygit", terminal.resident_mib(), "MiB", 1
            )


def start_sessions(project: Project, runtime: str, count: int) -> list[str]:
    return [project.anvil("run", runtime, f"job {n}", "--detach")["session"]["name"] for n in range(count)]


def idle_percent(terminal: Terminal, settling: float, seconds: float) -> float:
    with terminal:
        terminal.drain(settling)
        before = terminal.cpu_seconds()
        terminal.drain(seconds)
        return (terminal.cpu_seconds() - before) / seconds * 100


def idle_in(bench: Bench, files: int) -> Row:
    count, seconds = 20, 30
    with bench.project(files) as project:
        start_sessions(project, "mock-gated", count)
        while len(project.anvil("approvals", "list", "--status", "pending")["approvals"]) < count:
            time.sleep(0.1)

        ours, peer = idle_percent(cockpit(project), 2, seconds), idle_percent(lazygit(project), 2, seconds)
        return Row(f"Idle CPU, with {count} waiting sessions and {files:,} files", ours, "lazygit", peer, "%", 0.1)


def idling(bench: Bench) -> Iterator[Row]:
    """Lazygit's cost grows with the repository, and the cockpit's does not."""
    yield idle_in(bench, 10)
    yield idle_in(bench, 20_000)


def commit_and_wake(folder: Path) -> float:
    """Returns the milliseconds from starting a durable commit until a reader, woken by inotify, has its row."""
    bell, libc = folder / "bell", ctypes.CDLL(None)
    bell.touch()
    rings = libc.inotify_init()
    libc.inotify_add_watch(rings, bytes(bell), 2)  # IN_MODIFY
    writer, reader = (
        sqlite3.connect(folder / "bare.db", isolation_level=None, check_same_thread=False) for _ in range(2)
    )
    writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE lines (at REAL)")
    times: list[float] = []

    def listen() -> None:
        os.read(rings, 4096)
        (written,) = reader.execute("SELECT max(at) FROM lines").fetchone()
        times.append((time.perf_counter() - written) * 1000)

    with closing(writer), closing(reader), bell.open("r+b", buffering=0) as ringer:
        for _ in range(SAMPLES):
            listener = threading.Thread(target=listen)
            listener.start()
            time.sleep(0.1)
            writer.execute("INSERT INTO lines VALUES (?)", (time.perf_counter(),))
            ringer.write(b"!")
            listener.join()
    os.close(rings)
    return median(times)


def latencies(bench: Bench) -> Iterator[Row]:
    with bench.project() as project:
        bare = commit_and_wake(project.top)
        pipe = project.top / "pipe"
        os.mkfifo(pipe)
        project.runtime("echo", ["cat", str(pipe)])
        project.runtime("asker", ["sh", "-c", ASKER, str(pipe)], GATE)

        (name,) = start_sessions(project, "echo", 1)
        with cockpit(project) as terminal, pipe.open("wb", buffering=0) as agent:
            times = []
            for letter in string.ascii_uppercase[:SAMPLES]:
                # Only cells that change are drawn, so each line differs from the others in every cell.
                line = letter.encode() * 12
                terminal.drain(0.1)
                printed = time.perf_counter()
                agent.write(line + b"\n")
                times.append((terminal.wait_for(line) - printed) * 1000)
        yield Row("A printed line to the screen", median(times), "commit and wake-up", bare, "ms", 5)
        project.anvil("sessions", "wait", name)

        start_sessions(project, "asker", 1)
        with cockpit(project) as terminal, open(os.open(pipe, os.O_RDWR), "rb", buffering=0) as answers:
            terminal.respond(b"3", b"step-1")
            times = []
            for _ in range(SAMPLES):
                # A key is ignored for 400 ms after a request appears.
                terminal.drain(0.8)
                pressed = time.perf_counter()
                terminal.send(b"a")
                while not select.select([answers], [], [], 2)[0]:
                    terminal.drain(0.1)
                    pressed = time.perf_counter()
                    terminal.send(b"a")
                times.append((time.perf_counter() - pressed) * 1000)
                answers.read(1)
        yield Row("A key to the agent's answer", median(times), "commit and wake-up", bare, "ms", 5)


def rows(bench: Bench) -> Iterator[Row]:
    for group in (large_store, idling, latencies):
        yield from group(bench)
