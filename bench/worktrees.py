"""Harvesting a worktree, beside the git commands that do the bare job."""

from __future__ import annotations

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import Bench, Project, Row, milliseconds

FILES = 20_000
EDITS = 100
RUNS = 5


def rows(bench: Bench) -> Iterator[Row]:
    files, edits = bench.sized(FILES), bench.sized(EDITS)
    with bench.project(files) as project:
        project.run("git", "gc", "--quiet")
        project.runtime("idle", ["true"])
        project.anvil("run", "idle", "wait")
        project.await_workers()
        project.run("git", "worktree", "add", "--quiet", "-b", "peer-0", project.top / "peer-0")
        ours, peer = harvests(project, edits)
        work = f"A harvest of {edits:,} edits in {files:,} files"
        yield Row(work, ours, "`git add -A && git write-tree`", peer, "ms", 2)


def harvests(project: Project, edits: int) -> tuple[float, float]:
    """Times each on edits that neither has seen, so that both hash and store new files."""
    worktree = project.anvil("worktrees", "list")["worktrees"][0]
    ours, peer = Path(worktree["path"]), project.top / "peer-0"
    # Git reads a file again for as long as it is no older than the index. Both start past that.
    time.sleep(1.1)
    pairs = []
    for run in range(RUNS + 1):
        for folder in (ours, peer):
            for number in range(edits):
                (folder / f"src/{number // 100}/{number}.txt").write_text(f"{folder.name} {run} {number}\n" * 20)
        pairs.append(
            (
                milliseconds(lambda: project.anvil("worktrees", "harvest", worktree["name"])),
                milliseconds(lambda: project.run("sh", "-c", "git add -A && git write-tree", cwd=peer)),
            )
        )
    first, second = (statistics.median(times) for times in zip(*pairs[1:], strict=True))
    return first, second
