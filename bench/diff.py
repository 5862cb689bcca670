"""The diff viewer on a pseudo-terminal, beside delta. The diff is a rename across Anvil's own sources."""

from __future__ import annotations

import difflib
import itertools
import os
import shutil
import subprocess
import time
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import Bench, Project, Row
from terminal import FRAME_END, Terminal

TOP = Path(__file__).resolve().parent.parent
WINDOW = (120, 40)
RUNS = 7
PURPLE = tomllib.loads((TOP / "themes/dark.toml").read_text())["palette"]["purple"]
# Only a highlighted keyword has this colour.
KEYWORD = ("38;2;" + ";".join(map(str, bytes.fromhex(PURPLE[1:])))).encode()


def name(number: int) -> str:
    return f"F{number:05}"


def make_change(project: Project, enough_lines: int, enough_files: int) -> tuple[Path, int]:
    """Has an agent edit copies of the sources. Returns the patch and how many files it has."""
    sources = itertools.cycle(sorted((TOP / "src").rglob("*.rs")))
    files = 0
    while files < enough_files or enough_lines > 0:
        old = next(sources).read_text()
        new = f"const {name(files)}: u8 = 0;\n" + old.replace("self", "this").replace("let ", "let mut ")
        path = f"code/{files // 50:03}/{name(files)}.rs"
        project.write(path, old)
        project.write(project.top / "edited" / path, new)
        if enough_lines > 0:
            enough_lines -= len(list(difflib.unified_diff(old.splitlines(), new.splitlines())))
        files += 1
    project.run("git", "add", "-A")
    project.run("git", "commit", "-q", "-m", "Add the sources")
    project.runtime("renamer", ["cp", "-R", f"{project.top}/edited/code", "."])
    session = project.anvil("run", "renamer", "rename")["session"]["name"]
    return project.write(project.top / "change.patch", project.run(project.binary, "worktrees", "diff", session)), files


def delta(project: Project, patch: Path) -> float:
    """Returns the milliseconds from delta's start until it has written a screenful."""
    tools = os.environ.get("ANVIL_TEST_TOOLS", "/nonexistent")
    program = shutil.which("delta", path=f"{tools}/conda/bin:{os.environ['PATH']}")
    if program is None:
        raise SystemExit("delta was not found. Put it in PATH, or set ANVIL_TEST_TOOLS.")
    command = [program, "--paging=never", "--dark", "--true-color=always", "--line-numbers", f"--width={WINDOW[0]}"]
    with (
        patch.open() as source,
        subprocess.Popen(command, cwd=project.repo, env=project.env, stdin=source, stdout=subprocess.PIPE) as process,
    ):
        started = time.perf_counter()
        screen = list(itertools.islice(process.stdout or [], WINDOW[1]))
        took = (time.perf_counter() - started) * 1000
        process.kill()
    if len(screen) < WINDOW[1]:
        raise RuntimeError("delta wrote less than a screenful")
    return took


@contextmanager
def worktrees_tab(project: Project) -> Iterator[Terminal]:
    """Yields a new cockpit as soon as it lists the changed files."""
    with Terminal([project.binary], project.repo, project.env | {"COLORTERM": "truecolor"}, WINDOW) as terminal:
        terminal.wait_for(FRAME_END)
        terminal.respond(b"5", name(0).encode())
        terminal.wait_for(FRAME_END)
        yield terminal


def enter(terminal: Terminal, file: int) -> float:
    """Returns the milliseconds from Enter to the end of the frame that has the file in colour."""
    sent = time.perf_counter()
    terminal.respond(b"\r", KEYWORD)
    terminal.wait_for(name(file).encode())
    return (terminal.wait_for(FRAME_END) - sent) * 1000


def go_to(terminal: Terminal, file: int) -> float:
    terminal.respond(b"f", b"search")
    terminal.send(name(file).encode())
    terminal.drain(0.5)
    return enter(terminal, file)


def speed(project: Project, lines: int) -> Iterator[Row]:
    patch, files = make_change(project, lines, 30)
    peer, at_once, after_pause, other = [], [], [], []
    for run in range(RUNS):
        peer.append(delta(project, patch))
        with worktrees_tab(project) as terminal:
            at_once.append(enter(terminal, 0))
        with worktrees_tab(project) as terminal:
            # Meanwhile the cockpit compiles the grammar of the first file.
            terminal.drain(0.5)
            after_pause.append(enter(terminal, 0))
            other.append(go_to(terminal, files * (run + 2) // (RUNS + 2)))
    first = f"First highlighted screen of a {lines:,}-line diff"
    yield Row(f"{first}, opened at once", median(at_once), "delta", median(peer), "ms", 1)
    yield Row(f"{first}, after 0.5 s on its row", median(after_pause), "delta", median(peer), "ms", 1)
    yield Row("Any other file of that diff", median(other), "delta's first screen", median(peer), "ms", 2)


def memory(project: Project, files: int) -> Row:
    """Returns the most memory seen while stepping through every file."""
    make_change(project, 0, files)
    with worktrees_tab(project) as terminal:
        enter(terminal, 0)
        most = terminal.resident_mib()
        for _ in range(files - 1):
            terminal.respond(b"}")
            terminal.drain(0.01)
            most = max(most, terminal.resident_mib())
    return Row(f"Memory while reading {files:,} changed files", most, "limit", 100, "MiB", 1)


def rows(bench: Bench) -> Iterator[Row]:
    with bench.project() as project:
        yield from speed(project, bench.sized(50_000))
    with bench.project() as project:
        yield memory(project, bench.sized(2_000))
