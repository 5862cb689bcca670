"""From `run` to the agent's first instruction, beside the git command that only makes a worktree."""

from __future__ import annotations

import itertools
import os
import statistics
import time
from collections.abc import Iterator

from harness import Bench, Project, Row, milliseconds

FILES = 20_000
MOVED = 10
RUNS = 7
NUMBERS = itertools.count()


def rows(bench: Bench) -> Iterator[Row]:
    files, runs = bench.sized(FILES), max(3, bench.runs(RUNS))
    with bench.project(files) as project:
        project.run("git", "gc", "--quiet")
        project.runtime("clock", ["sh", "-c", 'date +%s%N > "$0"', str(project.top / "began")])
        for work, has_spare, moves, target in [
            (f"From `run` to the agent's first instruction, on {files:,} files", True, False, 0.2),
            (f"The same, after a commit of {MOVED} files", True, True, 0.2),
            ("The same, with spares off", False, False, 1.1),
        ]:
            project.write(".anvil/config.toml", f"[worktree]\nspare = {str(has_spare).lower()}\n")
            # This start leaves the first spare, or removes the last.
            start(project)
            pairs = []
            for _ in range(runs):
                if moves:
                    commit(project, files)
                pairs.append((start(project), add_worktree(project)))
            ours, peer = (statistics.median(times) for times in zip(*pairs, strict=True))
            yield Row(work, ours, "`git worktree add`", peer, "ms", target)


def start(project: Project) -> float:
    """The agent notes the time itself. This returns once its turn is over and the next spare is made."""
    note = project.top / "began"
    note.unlink(missing_ok=True)
    os.sync()
    asked = time.time_ns()
    project.anvil("run", "clock", f"start {next(NUMBERS)}", "--detach")
    # Looking for the workers takes a processor, so it waits until the agent has begun.
    while not note.exists() and time.time_ns() - asked < 600e9:
        time.sleep(0.05)
    project.await_workers()
    return (int(note.read_text()) - asked) / 1e6


def add_worktree(project: Project) -> float:
    path = project.top / f"peer-{next(NUMBERS)}"
    os.sync()
    return milliseconds(lambda: project.run("git", "worktree", "add", "--quiet", "-b", path.name, path))


def commit(project: Project, files: int) -> None:
    text = f"commit {next(NUMBERS)}\n"
    for number in range(0, files, max(1, files // MOVED)):
        project.write(f"src/{number // 100}/{number}.txt", text)
    project.run("git", "commit", "--quiet", "--all", "-m", "Move on")
