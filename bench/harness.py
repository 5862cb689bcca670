"""What every row of the benchmark shares: scratch projects, timing and the result type."""

from __future__ import annotations

import itertools
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Row:
    """One measurement beside its peer. Less is better, so the ratio should not pass `target`."""

    work: str
    anvil: float
    peer_name: str
    peer: float
    unit: str
    target: float

    @property
    def ratio(self) -> float:
        return self.anvil / self.peer


@dataclass(frozen=True)
class Bench:
    """The binary under test, and a factor for the size of every job."""

    binary: Path
    scale: float

    def sized(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def runs(self, usual: int) -> int:
        """Returns how often to repeat a slow job: less often, the larger it is."""
        return max(1, round(usual / max(1, self.scale)))

    @contextmanager
    def project(self, files: int = 1) -> Iterator[Project]:
        """Yields a repository with one commit of `files` small files."""
        with tempfile.TemporaryDirectory(prefix="anvil-bench-") as folder:
            project = Project(self.binary, Path(folder).resolve())
            project.fill(files)
            try:
                yield project
            finally:
                project.stop_sessions()


class Project:
    """A scratch repository with a home folder of its own."""

    def __init__(self, binary: Path, top: Path) -> None:
        self.binary, self.top, self.repo = binary, top, top / "shop"
        self.database = self.repo / ".git/anvil/anvil.db"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(top / "home"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    def fill(self, files: int) -> None:
        identity = "[user]\nname = Bench\nemail = bench@example.com\n[gc]\nauto = 0\n"
        self.write(self.top / "home/.gitconfig", identity)
        for number in range(files):
            self.write(f"src/{number // 100}/{number}.txt", f"file {number}\n" * 20)
        self.run("git", "init", "-q", "-b", "main")
        self.run("git", "add", "-A")
        self.run("git", "commit", "-q", "-m", "Start")
        self.write(".git/info/exclude", "/.anvil/\n")

    def write(self, path: str | Path, text: str) -> Path:
        file = self.repo / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    def run(self, *command: str | Path, cwd: Path | None = None) -> str:
        done = subprocess.run(
            command, cwd=cwd or self.repo, env=self.env, input="", capture_output=True, text=True, check=False
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def anvil(self, *args: str) -> dict[str, Any]:
        answer: dict[str, Any] = json.loads(self.run(self.binary, "--json", *args))
        return answer

    @contextmanager
    def brain(self) -> Iterator[Callable[[str, dict[str, str]], Any]]:
        """Starts `anvil mcp-serve`, and yields a function that calls one of its tools."""
        command, pipe = [str(self.binary), "mcp-serve"], subprocess.PIPE
        with subprocess.Popen(command, cwd=self.repo, env=self.env, stdin=pipe, stdout=pipe, text=True) as server:
            numbers = itertools.count()

            def ask(method: str, **params: object) -> Any:
                assert server.stdin and server.stdout
                request = {"jsonrpc": "2.0", "id": next(numbers), "method": method, "params": params}
                print(json.dumps(request), file=server.stdin, flush=True)
                return json.loads(server.stdout.readline())["result"]

            ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "x", "version": "1"})
            yield lambda tool, given: json.loads(ask("tools/call", name=tool, arguments=given)["content"][0]["text"])

    def runtime(self, name: str, command: list[str], keys: str = "") -> None:
        """Adds an enabled runtime. `keys` extend its row."""
        file = self.repo / ".anvil/runtimes.toml"
        launch = f"{{ program = {json.dumps(command[0])}, args = {json.dumps(command[1:])} }}"
        row = f'[[runtime]]\nid = "{name}"\nenabled = true\nlaunch = {launch}\n{keys}\n'
        self.write(file, (file.read_text() if file.exists() else "") + row)

    def stop_sessions(self) -> None:
        for session in self.anvil("sessions", "list")["sessions"]:
            if session["status"] in ("running", "waiting"):
                self.anvil("sessions", "stop", session["sessionId"])
        self.await_workers()

    def has_workers(self) -> bool:
        ours = f"__(worker|spare) {re.escape(str(self.repo))}\\s"
        return re.search(ours, self.run("ps", "-A", "-ww", "-o", "args=")) is not None

    def await_workers(self) -> None:
        """Indexing after a turn, or the making of a spare, would disturb the next measurement."""
        while self.has_workers():
            time.sleep(0.1)

    def own_mib(self) -> float:
        """Returns the proportional set size of all processes that run the binary. Linux only."""
        total = 0
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, IndexError):
                if (process / "cmdline").read_bytes().startswith(bytes(self.binary) + b"\0"):
                    total += int((process / "smaps_rollup").read_text().split("Pss:")[1].split()[0])
        return total / 1024


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def side_by_side(ours: Callable[[], object], peer: Callable[[], object], runs: int = 5) -> tuple[float, float]:
    """Returns the median milliseconds of each, taken in turns so that both meet the same noise."""
    pairs = [(milliseconds(ours), milliseconds(peer)) for _ in range(runs)]
    return statistics.median(first for first, _ in pairs), statistics.median(second for _, second in pairs)
