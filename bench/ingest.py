"""Taking in an agent's output, and searching it."""

from __future__ import annotations

import json
import random
import statistics
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from harness import Bench, Project, Row, milliseconds, side_by_side

LINE_JSON = 'output = { parser = "line-json", event_path = "type", text_path = "message.content" }'
RARE = "src/billing/ledger_entry.rs"
# The first is in about one line of 150. The second is the best case for grep, and the third the worst for an index.
QUERIES = {"an ordinary word": "timeout", "a long, rare path": RARE, "their commonest word": "compiling"}


def sentences(count: int) -> Iterator[str]:
    """Yields lines of about 200 bytes, whose words are as unevenly common as in real text."""
    seeded = random.Random(1)
    words = ["".join(seeded.choices("abcdefghijklmnopqrstuvwxyz", k=seeded.randint(3, 9))) for _ in range(20_000)]
    words[0], words[200] = "compiling", "timeout"
    common = [word for rank, word in enumerate(words) for _ in range(max(1, 2000 // (rank + 1)))]
    for number in range(count):
        yield " ".join(seeded.choices(common, k=28)) + (f" {RARE}" if number % 100_000 == 7 else "")


def add_replay(project: Project, count: int) -> tuple[Path, Path]:
    """Adds a runtime that prints `count` lines of JSON. Returns those lines, and their text alone."""
    lines, texts = project.top / "lines.jsonl", project.top / "texts.txt"
    with lines.open("w") as json_file, texts.open("w") as text_file:
        for number, text in enumerate(sentences(count)):
            event = {"type": "assistant", "sequence": number, "message": {"role": "assistant", "content": text}}
            print(json.dumps(event), file=json_file)
            print(text, file=text_file)
    project.runtime("replay", ["cat", str(lines)], LINE_JSON)
    project.write(".anvil/config.toml", "[limits]\nsession_bytes = 100_000_000_000\n")
    # The redactor has a value to look for, as it would in real use.
    project.env["SERVICE_API_KEY"] = "a-value-that-the-output-does-not-hold"
    return lines, texts


def replay(project: Project, count: int) -> None:
    session = project.anvil("run", "replay", "replay")["session"]
    if session["lastEventId"] < count:
        raise RuntimeError(f"lines were lost: {session}")


def ingest_once(bench: Bench, count: int) -> tuple[float, float]:
    with bench.project() as project:
        lines, _ = add_replay(project, count)
        # The peer goes first, since indexing follows a turn and would slow it.
        peer = milliseconds(lambda: subprocess.run(["jq", "-c", ".", lines], stdout=subprocess.DEVNULL, check=True))
        return milliseconds(lambda: replay(project, count)), peer


def ingest(bench: Bench) -> Row:
    count = bench.sized(500_000)
    ours, peer = map(statistics.median, zip(*(ingest_once(bench, count) for _ in range(bench.runs(3))), strict=True))
    return Row(f"Take in {count:,} lines of line-JSON, redacted and durable", ours, "`jq -c .`", peer, "ms", 0.33)


def peak_mib(bench: Bench, count: int) -> float:
    """Has the agent print its worker's peak memory after its lines. The worker is its guard's parent."""
    with bench.project() as project:
        lines, _ = add_replay(project, count)
        script = 'cat "$0"; grep VmHWM /proc/$(($(ps -o ppid= -p $PPID)))/status'
        project.runtime("weigher", ["sh", "-c", script, str(lines)], LINE_JSON)
        project.anvil("run", "weigher", "weigh")
        last = project.run(project.binary, "sessions", "events", "weigh", "--after", str(count))
        return int(last.partition("VmHWM:")[2].split()[0]) / 1024


def memory(bench: Bench) -> Row:
    count = bench.sized(500_000)
    ours, peer = peak_mib(bench, count), peak_mib(bench, count // 10)
    return Row(f"A worker's peak memory over {count:,} lines", ours, "a tenth as many", peer, "MiB", 1.5)


def search(bench: Bench) -> Iterator[Row]:
    count = bench.sized(1_000_000)
    with bench.project() as project:
        _, texts = add_replay(project, count)
        replay(project, count)
        project.await_workers()

        def compare(work: str, query: str, find: Callable[[str], dict[str, Any]]) -> Row:
            if not find(query)["results"]:
                raise RuntimeError(f"{query} was not found")
            ours, peer = side_by_side(lambda: find(query), lambda: project.run("grep", "-ciF", query, texts), runs=9)
            return Row(work, ours, "`grep -ciF`", peer, "ms", 0.1)

        with project.brain() as call:
            for what, query in QUERIES.items():
                work = f"Query {count:,} events for {what}"
                yield compare(f"{work}, over MCP", query, lambda text: call("anymo.query", {"query": text}))
                yield compare(f"{work}, with the start of `anvil search`", query, partial(project.anvil, "search"))


def rows(bench: Bench) -> Iterator[Row]:
    yield ingest(bench)
    yield memory(bench)
    yield from search(bench)
