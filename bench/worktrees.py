"""Harvesting a worktree, beside the git commands that do the bare job."""

from __future__ import annotations

import math
import statistics
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Bench, Project, Row, milliseconds, side_by_side

FILES = 20_000
EDITS = 100
RUNS = 5
WORKTREES = 200
FLEET_FILES = 100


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
        yield Row(work, ours, "`git add -A && git write-tree`", peer, "ms", 1.1)
    yield from lists(bench)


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


def fleet(project: Project, count: int) -> None:
    """Runs sessions that each add a file and edit another.

    Four of them share each edited file, and two of those four the same line.
    """
    script = 'n=${1##* }; echo $n > src/new-$n.txt; sed -i "$((n % 4 % 3 * 8 + 1))s/.*/$n/" shared/$((n / 4)).txt'
    for number in range(count // 4 + 1):
        project.write(f"shared/{number}.txt", "".join(f"line {line}\n" for line in range(20)))
    project.run("git", "add", "-A")
    project.run("git", "commit", "-q", "-m", "Share")
    project.runtime("editor", ["sh", "-c", script, "sh", "{goal}"])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda number: project.anvil("run", "editor", f"edit {number}"), range(count)))
    project.await_workers()


def lists(bench: Bench) -> Iterator[Row]:
    count = max(4, bench.sized(WORKTREES))
    with bench.project(FLEET_FILES) as project:
        fleet(project, count)

        def timed(*args: str) -> Callable[[], str]:
            return lambda: project.run(project.binary, "--json", *args)

        sessions = timed("sessions", "list")
        if len(project.anvil("worktrees", "conflicts")["conflicts"]) != count // 4:
            raise RuntimeError("the conflicts are not those that were made")
        for command, work in [("list", "List"), ("conflicts", "The conflict check of")]:
            ours, peer = side_by_side(timed("worktrees", command), sessions, 15)
            yield Row(f"{work} {count:,} unchanged worktrees", ours, "`sessions list`", peer, "ms", 3)

        moves = []
        for run in range(bench.runs(3)):
            project.write("shared/0.txt", f"moved {run}\n")
            project.run("git", "commit", "-q", "-a", "-m", "Move")
            moves.append(milliseconds(timed("worktrees", "conflicts")))
        yield Row(
            "The first check after their target moved",
            statistics.median(moves),
            "`sessions list`",
            peer,
            "ms",
            math.inf,
        )
