"""What a session on Kubernetes costs, on the one-node cluster of tests/cluster. Needs root, and $ANVIL_TEST_TOOLS."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Bench, Project, Row

ROOT = Path(__file__).resolve().parent.parent
IMAGE = "anvil-bench:1"
WORD = "first-instruction"


@contextmanager
def cluster(project: Project) -> Iterator[tuple[list[str], list[str]]]:
    """Yields the words that run Anvil and kubectl in the cluster's network."""
    tools, folder = Path(os.environ["ANVIL_TEST_TOOLS"]) / "kubernetes", project.top / "cluster"
    script = ROOT / "tests/cluster"
    try:
        project.run(script, "up", tools, folder)
        project.run(script, "enforce", folder, "yes")
        project.run(script, "image", folder, IMAGE, project.binary)
        project.env["KUBECONFIG"] = str(folder / "admin.conf")
        inside = ["nsenter", "--net", "--target", (folder / "pid").read_text().strip()]
        kubectl = [*inside, str(tools / "bin/kubectl")]
        project.run(*kubectl, "apply", "--filename", ROOT / "examples/kubernetes/anvil.yaml")
        project.run(*kubectl, "wait", "--for", "create", "serviceaccount/default")
        yield [*inside, str(project.binary)], kubectl
    finally:
        project.stop_sessions()
        project.run(script, "down", folder)


def until_heard(project: Project, command: list[str]) -> float:
    """Returns the milliseconds until a command shows what its pod printed, and lets it end."""
    started, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(
        command, cwd=project.repo, env=project.env, stdin=subprocess.DEVNULL, stdout=pipe, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        heard = [time.perf_counter() for line in process.stdout if WORD.encode() in line]
    return (heard[0] - started) * 1000


def megabytes(project: Project, anvil: list[str], level: str, count: int) -> float:
    """Returns what each of `count` waiting sessions takes of this machine's memory, outside its sandbox."""
    for _ in range(count):
        project.run(*anvil, "run", "waits", "go", "--sandbox", level, "--detach")
    while len(list(project.top.glob("*/*/started"))) < count:
        time.sleep(0.2)
    total = project.own_mib()
    project.stop_sessions()
    for mark in project.top.glob("*/*/started"):
        mark.unlink()
    return total / count


def rows(bench: Bench) -> Iterator[Row]:
    with bench.project(bench.sized(100)) as project, cluster(project) as (anvil, kubectl):
        project.runtime("prints", ["sh", "-c", f"echo {WORD}"])
        project.runtime("waits", ["sh", "-c", ": > started; exec sleep 3600"])
        ours = [*anvil, "run", "prints", "go", "--sandbox", "kubernetes"]
        peer = [*kubectl, "run", "peer", "--image", IMAGE, "--restart", "Never", "--attach", "--rm", "--", "echo", WORD]
        own = f'kubernetes.helper = "/usr/bin/{project.binary.name}"'
        for how, helper in [("helper in the image", own), ("helper sent", "")]:
            settings = f'[containment]\nimage = "{IMAGE}"\nkubernetes.requests.cpu = "10m"\n{helper}'
            project.write(".anvil/config.toml", settings)
            # The first start in an hour also tries the network policy.
            until_heard(project, ours)
            pairs = [(until_heard(project, ours), until_heard(project, peer)) for _ in range(min(9, bench.sized(9)))]
            first, direct = (statistics.median(times) for times in zip(*pairs, strict=True))
            yield Row(f"A session's first instruction in a pod, {how}", first, "`kubectl run`", direct, "ms", 1.5)

        count = min(20, bench.sized(20))
        remote, local = (megabytes(project, anvil, level, count) for level in ("kubernetes", "worktree"))
        yield Row(f"This machine's memory for each of {count} sessions in pods", remote, "uncontained", local, "MiB", 2)
